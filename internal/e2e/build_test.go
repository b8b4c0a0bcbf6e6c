//go:build linux

package e2e

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
)

// newBuildEnv is sealed, so that no FROM can reach a registry, and has the image "box".
func newBuildEnv(t *testing.T) *Env {
	t.Helper()
	e := NewOrdinary(t)
	e.Lab()
	e.importBox()
	return e
}

func (e *Env) importBox() {
	e.t.Helper()
	file, dir := imagetest.File, imagetest.Dir
	e.importImage("box", v1.Config{Env: []string{"PATH=/usr/bin"}, Cmd: []string{"sh"}}, append(imagetest.Busybox(e.t),
		dir("tmp").With(0o1777, 0), dir("etc"), dir("home"), file("etc/passwd", "root:x:0:0::/root:/bin/sh\n"), file("etc/group", "root:x:0:\n")))
}

func (e *Env) build(dockerfile string, flags ...string) Result {
	e.t.Helper()
	e.WriteFile("Dockerfile", dockerfile)
	return e.Run(append([]string{"image", "build", "-t", "app"}, flags...)...)
}

func (e *Env) inImage(name, script string) Result {
	e.t.Helper()
	return e.Run("run", "--no-workspace", "--image", name, "--", "sh", "-ec", script)
}

// exported describes each file of a stored image, but those of busybox.
func (e *Env) exported(name string) (map[string]string, v1.Config) {
	e.t.Helper()
	archive := e.Root + "/exported.tar"
	_ = os.Remove(archive)
	e.Must("image", "export", name, "-o", archive)
	return describeArchive(e.t, archive)
}

func describeArchive(t testing.TB, archive string) (map[string]string, v1.Config) {
	t.Helper()
	img, err := tarball.ImageFromPath(archive, nil)
	imagetest.Must(t, err)
	config, err := img.ConfigFile()
	imagetest.Must(t, err)
	flat := mutate.Extract(img)
	defer flat.Close()
	files := map[string]string{}
	for in := tar.NewReader(flat); ; {
		h, err := in.Next()
		if errors.Is(err, io.EOF) {
			return files, config.Config
		}
		imagetest.Must(t, err)
		content, err := io.ReadAll(in)
		imagetest.Must(t, err)
		if !strings.HasSuffix(h.Name, "busybox") && !strings.HasSuffix(h.Linkname, "busybox") {
			files[strings.Trim(h.Name, "/")] = fmt.Sprintf("%c %o %d:%d %s%s", h.Typeflag, h.Mode&0o7777, h.Uid, h.Gid, h.Linkname, content)
		}
	}
}

func wantCached(t *testing.T, r Result, count int) {
	t.Helper()
	if got := strings.Count(r.WantStatus(0).Stderr, "    cached\n"); got != count {
		t.Fatalf("%d steps came from the cache, not %d:\n%s", got, count, r)
	}
}

func TestABuildHasHereDocumentsMountsAndNothingOfPaddock(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		e.Lab()
		e.importBox()
		e.WriteFile("src/main.c", "int main;\n")
		dockerfile := `# syntax=docker/dockerfile:1
FROM box
ARG WHO=nobody
SHELL ["/bin/sh", "-ec"]
RUN echo app:x:1000:1000::/:/bin/sh >> /etc/passwd; echo x >> /etc/hosts; printf '\033[2Jred\n'
WORKDIR /out
RUN <<EOF
echo "hello $WHO" > shell
EOF
RUN <<-EOF
	#!/bin/awk -f
	BEGIN { print "awk" > "script" }
EOF
RUN cat <<A >first && cat <<'B' >second
$WHO
A
$WHO
B
COPY --chmod=u=rwx,go=r <<EOF inline
"$WHO"
EOF
RUN --mount=type=cache,target=/var/cache/x --mount=type=bind,source=src,target=/src --mount=type=tmpfs,target=/scratch \
    echo run >> /var/cache/x/log; cp /var/cache/x/log /src/main.c .; touch /src/lost /scratch/lost
`
		// As saved on Windows.
		built := e.build("\uFEFF"+strings.ReplaceAll(dockerfile, "\n", "\r\n"), "--build-arg", "WHO=you", "--build-arg", "TYPO=1")
		built.WantStatus(0).WantInStderr(`| \x1b[2Jred`, "no ARG takes the build argument TYPO")
		files, _ := e.exported("app")
		for name, want := range map[string]string{
			"out/shell": "0 644 0:0 hello you\n", "out/script": "0 644 0:0 awk\n", "out/first": "0 644 0:0 you\n", "out/second": "0 644 0:0 $WHO\n",
			"out/inline": "0 744 0:0 \"you\"\n", "out/log": "0 644 0:0 run\n", "out/main.c": "0 644 0:0 int main;\n",
		} {
			if files[name] != want {
				t.Errorf("%s is %q, not %q", name, files[name], want)
			}
			delete(files, name)
		}
		want := []string{"bin", "etc", "etc/group", "etc/passwd", "home", "out", "tmp", "usr", "usr/bin"}
		if got := slices.Sorted(maps.Keys(files)); !slices.Equal(got, want) || strings.Contains(files["etc/passwd"], "\nuser:") {
			t.Fatalf("the image also has %q, and the users %q", got, files["etc/passwd"])
		}

		again := e.build(dockerfile, "--build-arg", "WHO=you").WantStdout(built.Stdout)
		wantCached(t, again, 7)
		e.WriteFile("src/main.c", "long main;\n")
		wantCached(t, e.build(dockerfile, "--build-arg", "WHO=you"), 6)
		e.inImage("app", "cat log main.c").WantStdout("run\nrun\nlong main;\n")
		if images := e.images(); len(images) != 2 || len(e.Sandboxes()) != 0 {
			t.Fatalf("the builds left %v and %v", images, e.Sandboxes())
		}
		e.Run("prune").WantStatus(0).WantInStdout("cache mounts")
		e.build(dockerfile, "--build-arg", "WHO=you").WantStatus(0)
		e.inImage("app", "cat log").WantStdout("run\n")
	})
}

func TestTheCacheGoesByContent(t *testing.T) {
	e := newBuildEnv(t)
	const dockerfile = "FROM box AS one\nCOPY a /\nRUN head -n1 /a > /b\nFROM scratch\nCOPY --from=one /b /\n"
	e.WriteFile("a", "1\n2\n")
	first := e.build(dockerfile)
	wantCached(t, first, 0)
	e.Shell("touch -d 2001-01-01 a; echo > unused")
	wantCached(t, e.build(dockerfile).WantStdout(first.Stdout), 3)
	e.Shell("printf '1\\n3\\n' > a; touch -d 2001-01-01 a")
	wantCached(t, e.build(dockerfile).WantStdout(first.Stdout), 1)
	e.Shell("chmod +x a")
	wantCached(t, e.build(dockerfile), 1)
	wantCached(t, e.build(dockerfile, "--no-cache"), 0)
	if files, _ := e.exported("app"); !maps.Equal(files, map[string]string{"b": "0 644 0:0 1\n"}) {
		t.Fatalf("the image has %q", files)
	}
	e.build(dockerfile, "--target", "one").WantStatus(0)
	e.inImage("app", "cat /a").WantStdout("1\n3\n")
}

func TestABuildRefusesWithTheLine(t *testing.T) {
	e := newBuildEnv(t)
	e.WriteFile(e.Root+"/outside", "private")
	e.WriteFile("ignored", "")
	e.WriteFile(".dockerignore", "ignored\r\n")
	e.Shell("ln -s " + e.Root + "/outside absolute; ln -s ../../../../../.." + e.Root + " relative; touch a b; tar -cPf escape.tar --transform 's,^,../,' a")
	for line, want := range map[string]string{
		"ADD https://example.com/a /a": "ADD of a URL is not supported", "ONBUILD RUN true": "ONBUILD is not supported",
		"RUN --mount=type=ssh true": "type ssh", "RUN --network=host true": "--network=host", "RUN --mount=type=cash,target=/a true": "cash",
		"COPPY a b": "unknown instruction", "COPY --chmod=999 a b": "not a mode", "COPY --from=7 a b": "not a stage",
		"FROM --platform=linux/s390x box": "s390x", "FROM host": "own programs", "COPY --parents a b": "--parents",
	} {
		r := e.build("FROM box\nRUN echo ran\n"+line).WantStatus(1).WantInStderr("Dockerfile:3: ", want)
		if strings.Contains(r.Stderr, "ran\n") {
			t.Errorf("a step ran before the refusal: %s", r)
		}
	}
	for line, want := range map[string]string{
		"COPY absolute /": "the context has no", "COPY relative/outside /": "the context has no", "COPY ../outside /": "the context has no",
		"COPY ignored /": ".dockerignore", "COPY a b /file": "several sources", "COPY --chown=who a /": `no user "who"`, "ADD escape.tar /x/": "leads out",
		"RUN --mount=source=absolute,target=/a cat /a": "the context has no", "RUN exit 3": "status 3", `RUN ["nothing"]`: "status 127",
		"RUN --mount=type=secret,id=KEY,required true": "--secret KEY", "EXPOSE http": "not a port",
	} {
		e.build("FROM box\n"+line).WantStatus(1).WantInStderr("Dockerfile:2: ", want)
	}
	e.build("# syntax=registry.example.com/other\nFROM box").WantStatus(1).WantInStderr("Dockerfile:1: ")
	e.build("").WantStatus(1).WantInStderr("Dockerfile")
	e.build("FROM box", "--target", "nope").WantStatus(1).WantInStderr(`no stage "nope"`)
	if images := e.images(); len(images) != 1 {
		t.Fatalf("the failures left %v", images)
	}
}

func TestAKilledBuildLeavesNothing(t *testing.T) {
	e := newBuildEnv(t)
	e.WriteFile("Dockerfile", "FROM box\nCOPY Dockerfile /\nRUN echo wait''ing; sleep 300\n")
	for _, killDaemon := range []bool{false, true} {
		build := e.Command("image", "build", "-t", "app").Start()
		WaitFor(t, "the step to run", func() bool { return strings.Contains(build.Stderr(), "| waiting") })
		id := e.Sandboxes()[0].ID
		if killDaemon {
			crashDaemon(t, e)
		} else {
			build.Signal(syscall.SIGKILL)
		}
		build.Wait()
		WaitFor(t, "the sandbox to go", func() bool { return len(e.Sandboxes()) == 0 && len(e.Traces(id)) == 0 })
		WaitFor(t, "the build's files to go", func() bool {
			return e.Shell("cd "+e.PaddockHome+"; find bases/holds trust/layers images/oci/tmp -mindepth 1") == ""
		})
		if images := e.images(); len(images) != 1 {
			t.Fatalf("the build left %v", images)
		}
	}
}
