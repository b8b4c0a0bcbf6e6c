//go:build linux && work

package e2e

import (
	"net/http"
	"testing"
)

// wantOnlyChanged checks that a job's edit, and nothing that it built, comes back.
func wantOnlyChanged(e *Env, id, file string) {
	e.t.Helper()
	e.Must("apply", "--yes", id)
	e.HostCommand("git", "status", "--short").Run().WantStdout(" M " + file + "\n")
}

func TestWorkGoProject(t *testing.T) {
	everywhere(t, func(t *testing.T, e *Env) {
		checkOut(e, fetched(e, "go/project"))
		e.WriteFile(e.Home+"/.config/go/env", "GOPROXY=https://go.example\n")
		proxy := e.Lab().HTTPS("go.example", http.FileServer(http.Dir(fetched(e, "go/modules/cache/download"))))
		id := e.Create("--workspace", ".", "--allow", "@go", "--share", fetched(e, "go/cache"), "-e", "WARM="+fetched(e, "go/cache"))
		mustWork(e, id, `cp -R "$WARM" /tmp/cache; export GOCACHE=/tmp/cache
			go mod download; go mod verify; go test -v .; echo '// Edited.' >>flock.go`).
			WantInStdout("all modules verified", "--- PASS: Test", "ok  \tgithub.com/gofrs/flock")
		if len(proxy.Requests()) == 0 {
			t.Error("no module was downloaded")
		}
		wantOnlyChanged(e, id, "flock.go")
	})
}

const siteDir = "testdata/work/site"

func TestWorkNodeProject(t *testing.T) {
	everywhere(t, func(t *testing.T, e *Env) {
		checkOut(e, siteDir)
		serveNPM(e)
		id := e.Create("--workspace", ".", "--allow", "@npm")
		mustWork(e, id, "npm ci; npm test | tail; npm run build; grep -l first dist/assets/*.js; echo '// Edited.' >>main.js").
			WantInStdout("added ", "# ok", "dist/assets/index-")

		// In a fork the packages are in a lower layer, as are those that come with a project. npm renames a folder to replace it.
		fork := e.Must("fork", "--files-only", id)
		mustWork(e, fork[:len(fork)-1], `sed -i 's/"version": "/&0/' node_modules/minimist/package.json; rm node_modules/.package-lock.json
			npm install; node -p 'require("minimist")(["-n", "7"]).n'`).WantInStdout("changed 1 package", "\n7\n")
		wantOnlyChanged(e, id, "main.js")
	})
}

const toolzProject = `[project]
name = "toolz"
version = "1"

[tool.setuptools.packages.find]
include = ["toolz*", "tlz*"]
`

func TestWorkPythonProject(t *testing.T) {
	everywhere(t, func(t *testing.T, e *Env) {
		e.WriteFile("pyproject.toml", toolzProject)
		checkOut(e, fetched(e, "debian/usr/lib/python3/dist-packages"))
		id := e.Create("--workspace", ".")
		mustWork(e, id, `rm -r *-info; python3 -m venv --system-site-packages --without-pip ~/venv; . ~/venv/bin/activate
			python -m pip install --no-index --no-build-isolation .; cd
			python -c 'import toolz; print(toolz.__file__)'; python -m pytest -q --pyargs toolz`).
			WantInStdout("Successfully installed", "/home/user/venv/lib/", " passed")
	})
}

const zlibMakefile = `LDLIBS = -lz
programs = example minigzip gun zpipe fitblk
test: $(programs)
	./example
	./minigzip <gun.c | ./gun | ./zpipe | ./zpipe -d | cmp - gun.c
install: $(programs)
	install -D -t ~/.local/bin $^
`

func TestWorkCProject(t *testing.T) {
	everywhere(t, func(t *testing.T, e *Env) {
		e.WriteFile("Makefile", zlibMakefile)
		checkOut(e, fetched(e, "debian/usr/share/doc/zlib1g-dev/examples"))
		id := e.Create("--workspace", ".")
		mustWork(e, id, "make -j4 test install; make -q example; echo packed | minigzip | gzip -d").WantInStdout("large_inflate(): OK", "\npacked\n")
	})
}
