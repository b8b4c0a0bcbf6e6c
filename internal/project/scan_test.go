//go:build linux

package project_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/project"
)

const mixedProject = `mkdir -p build/deep node_modules/x vendor src
	printf 'build/\r\n*.log\r\nvendor\r\n' >.gitignore
	touch .env .env.local .env.example prod.env src/.env src/main a.log build/out build/deep/keep node_modules/x/a.log vendor/lib
	mkfifo pipe; `

func TestWhatGoesIn(t *testing.T) {
	const usual = ".env.example .gitignore node_modules/x/a.log src/main vendor/lib"
	for name, test := range map[string]struct {
		script           string
		include, exclude []string
		files, notice    string
	}{
		"plain folder":  {files: usual, notice: "left out of the copy: .env, .env.local, prod.env, src/.env, a.log, build/, pipe"},
		"repository":    {script: "git init -q", files: usual},
		"user's ignore": {script: "mkdir -p ~/.config/git; echo main >~/.config/git/ignore", files: strings.Replace(usual, " src/main", "", 1)},
		"tracked": {
			script: "git init -q; git add -f .env prod.env build/out; git commit -qm x",
			files:  ".env.example .gitignore build/out node_modules/x/a.log prod.env src/main vendor/lib",
			notice: "in git's history: .env ",
		},
		"include": {
			include: []string{"./.env", "build/deep/keep", "nothing"}, notice: "--include nothing matches nothing",
			files: ".env .env.example .gitignore build/deep/keep node_modules/x/a.log src/main vendor/lib",
		},
		"exclude wins": {include: []string{"src"}, exclude: []string{"node_modules", ".env*", "lib"}, files: ".gitignore src/main"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t, mixedProject+test.script)
			l.options.Include, l.options.Exclude = test.include, test.exclude
			c := l.upload()
			want(t, "files", c.files(), test.files)
			wantIn(t, c.notices, test.notice)
			if test.exclude == nil {
				want(t, "dependencies", fmt.Sprint(c.manifest.Dependencies), "[node_modules vendor]")
			}
		})
	}
}

func TestLinksModesAndOddNamesArriveIntact(t *testing.T) {
	l := newLab(t, `mkdir -p empty dir; echo x >"$(printf 'new\nline\377')"; echo y >' -a"b\'; echo z >run; echo r >readonly
		chmod 750 run; chmod 444 readonly; touch -d '1999-01-01 10:00:00.123456789' run
		ln -s run file-link; ln -s dir dir-link; ln -s /nowhere dangling; head -c 700000 /dev/urandom >dir/big`)
	const describe = `find . -mindepth 1 -printf '%p %y %m %T@ %l\n' | sort; find . -type f -exec cksum {} + | sort`
	c := l.upload()
	want(t, "tree", c.guest(describe), l.host(describe))
	want(t, "links to the user's files", l.host("find . -type f -links +1"), "")
}

func TestVirtualEnvironmentNamesItsNewPlace(t *testing.T) {
	l := newLab(t, `mkdir -p env/bin env/lib/site-packages; echo '*' >env/.gitignore; touch env/pyvenv.cfg
		printf '#!%s/env/bin/python\n%s-other\n' $PWD $PWD >env/bin/tool; chmod +x env/bin/tool
		echo $PWD/src >env/lib/site-packages/own.pth; ln -s $PWD/env/bin/tool env/bin/alias; echo $PWD >notes`)
	folder := l.options.Folder
	want(t, "content", l.upload().guest("test -x env/bin/tool; cat env/bin/tool env/lib/*/own.pth notes; readlink env/bin/alias"),
		"#!/workspace/env/bin/python\n"+folder+"-other\n/workspace/src\n"+folder+"\n/workspace/env/bin/tool")
}

func TestHomeAndPaddocksOwnFoldersStayOut(t *testing.T) {
	l := newLab(t, "mkdir -p state/inner; touch state/key file; ln -s ../home alias")
	state := filepath.Join(l.options.Folder, "state")
	for _, folder := range []string{"/", l.root, os.Getenv("HOME"), filepath.Join(l.options.Folder, "alias"), state + "/inner"} {
		if _, err := project.Scan(t.Context(), project.Options{Folder: folder, Private: []string{state}}); !api.IsKind(err, api.Denied) {
			t.Errorf("%s: %v", folder, err)
		}
	}
	l.options.Include = []string{"*"}
	want(t, "control", l.upload().files(), "alias file state/key")
	l.options.Private = []string{state}
	want(t, "files", l.upload().files(), "alias file")
}

func TestBadPatternsAreRefused(t *testing.T) {
	l := newLab(t, "")
	for _, pattern := range []string{"", "../x", "a\nb", "#x", ".git/objects", "."} {
		l.options.Exclude = []string{pattern}
		if _, err := project.Scan(t.Context(), l.options); !api.IsKind(err, api.Invalid) {
			t.Errorf("%q: %v", pattern, err)
		}
	}
}

func TestOnlyChangesAreSentAgain(t *testing.T) {
	l := newLab(t, firstCommit)
	// Files are trusted once the clock has moved on from their last change.
	for deadline := time.Now().Add(time.Minute); ; {
		if l.upload(); len(l.sent) == 0 {
			break
		}
		if time.Now().After(deadline) {
			t.Fatalf("still sending %v", l.sent)
		}
	}
	l.host("cp -p a ../old; echo ONE >a; touch -r ../old a")
	c := l.upload()
	want(t, "an edit that keeps the size and the time", c.guest("cat a; git status --short"), "ONE\n M a")
	want(t, "resent sub/b", slices.Contains(l.sent, "sub/b"), false)

	l.host("git commit -qam second")
	c = l.upload()
	want(t, "packs sent", strings.Count(strings.Join(l.sent, " "), ".pack"), 1)
	want(t, "packs, and a sound history", c.guest("ls .git/objects/pack/*.pack | wc -l; git fsck --full; git log --format=%s"), "2\nsecond\nfirst")
}

func TestWithoutGitTheFilesStillGoIn(t *testing.T) {
	l := newLab(t, firstCommit+"echo '*.log' >.gitignore; touch x.log; mkdir ../bin; ln -s $(command -v sh) $(command -v cp) ../bin")
	path := os.Getenv("PATH")
	t.Setenv("PATH", filepath.Join(l.root, "bin"))
	c := l.upload()
	t.Setenv("PATH", path)
	want(t, "files", c.files(), ".gitignore a sub/b")
	wantIn(t, c.notices, "git is not installed")
}
