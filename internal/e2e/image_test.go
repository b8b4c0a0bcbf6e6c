//go:build linux

package e2e

import (
	"fmt"
	"os"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
)

type imageLayer = []imagetest.Entry

// importImage stores the layers under a name, from a `docker save` archive.
func (e *Env) importImage(name string, config v1.Config, layers ...imageLayer) {
	e.t.Helper()
	e.WriteFile(e.Root+"/image.tar", string(imagetest.Saved(e.t, imagetest.Image(e.t, config, layers...))))
	e.Must("image", "import", e.Root+"/image.tar", "-t", name)
}

func (e *Env) images() (images []api.Image) {
	e.t.Helper()
	e.Run("image", "ls", "--json").WantStatus(0).JSON(&images)
	return images
}

func (e *Env) inside(ref, script string) Result {
	e.t.Helper()
	return e.Run("exec", ref, "--", "sh", "-ec", script)
}

func (e *Env) insideAsRoot(ref, script string) Result {
	e.t.Helper()
	return e.Run("exec", "--user", "root", ref, "--", "sh", "-ec", script)
}

// bindService is the attribute that `setcap cap_net_bind_service=ep` sets.
const bindService = "\x01\x00\x00\x02\x00\x04\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"

func appLayers(t *testing.T) []imageLayer {
	t.Helper()
	file, dir := imagetest.File, imagetest.Dir
	busybox := imagetest.Busybox(t)
	layers := []imageLayer{busybox, {
		dir("etc"), file("etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:1234:99::/srv/app:/bin/sh\n"), imagetest.Symlink("etc/resolv.conf", "/nowhere"),
		dir("data").With(0o2775, 7), file("data/a", "one\n").With(0o4666, 7).Xattr("user.note", "kept"), imagetest.Link("data/b", "data/a").With(0o4666, 7),
		file("gone", ""), file("workspace/from-image", ""), file("workspace/.wh..wh..opq", ""), file(".paddock/agent", "not ours"),
		file("caps/grep", busybox[3].Content).With(0o755, 0).Xattr("security.capability", bindService),
	}, {file(".wh.gone", ""), file("bin/through", "link\n")}}
	for i := range 120 {
		layers = append(layers, imageLayer{file(fmt.Sprint("data/many/", i), "")})
	}
	return layers
}

func TestASandboxRunsOnAnImage(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		e.importImage("app", v1.Config{User: "app", WorkingDir: "/made/here", Env: []string{"COLOR=blue", "SIZE=1"}}, appLayers(t)...)
		e.Create("--name", "box", "--image", "app", "-e", "SIZE=2")
		e.inside("box", `echo $(id -u):$(id -g) $HOME $PWD $COLOR $SIZE; touch ~/a here; cat /usr/bin/through /etc/resolv.conf
			stat -c '%a %u %h' /data/a; stat -c '%a %u' /data; test /data/a -ef /data/b; test ! -e /gone; ls /data/many | wc -l; ls /workspace
			/caps/grep CapEff /proc/self/status; grep CapEff /proc/self/status`).WantStatus(0).WantStdout(
			"1234:99 /srv/app /made/here blue 2\nlink\nnameserver 198.18.0.1\n4666 7 2\n2775 7\n120\nfrom-image\n" +
				"CapEff:\t0000000000000400\nCapEff:\t0000000000000000\n")

		// A write through one name reaches the others, even once the first has gone.
		e.insideAsRoot("box", `cat /data/a; echo two >> /data/b; ls /bin/vi; rm /bin/vi /bin/busybox; chmod 751 /bin/sh; rm -r /data/many; mkdir /data/many`).WantStatus(0)
		e.Must("stop", "box")
		e.inside("box", `cat /data/a; test /data/a -ef /data/b; test /bin/sh -ef /bin/ls; stat -c %a /bin/ls; test ! -e /bin/vi`).
			WantStatus(0).WantStdout("one\ntwo\n751\n")

		// The project takes the place of the image's /workspace, and is the image's user's.
		e.WriteFile("main.c", "")
		e.Run("run", "--rm", "--image", "app", "--", "sh", "-ec", "pwd; ls; echo >> main.c").WantStatus(0).WantStdout("/workspace\nmain.c\n")

		e.Must("image", "export", "--sandbox", "box", "-o", "disk.tar")
		got := e.Shell(`mkdir raw; tar -xf disk.tar -C raw; skopeo copy -q oci:raw:latest oci:oci:v1; skopeo inspect docker-archive:disk.tar >/dev/null
			umoci unpack --rootless --image oci:v1 out 2>/dev/null; cd out/rootfs; cat data/a; test data/a -ef data/b; ls data/many made/here
			python3 -c 'import os; print(os.getxattr("data/a", "user.note"))'; test ! -e usr/bin/vi; readlink etc/resolv.conf`)
		if want := "one\ntwo\ndata/many:\n\nmade/here:\nhere\nb'kept'\n/nowhere\n"; got != want {
			t.Fatalf("umoci unpacked %q", got)
		}
		e.Must("image", "import", "oci", "-t", "back")
		e.Run("run", "--no-workspace", "--image", "back", "--", "stat", "-c", "%u", "here", "/data/b").WantStatus(0).WantStdout("1234\n7\n")
		if images := e.images(); len(images) != 2 {
			t.Fatalf("the export left an image: %v", images)
		}
	})
}

func TestTagsMoveAndSandboxesStay(t *testing.T) {
	e := NewOrdinary(t)
	busybox, file := imagetest.Busybox(t), imagetest.File
	e.importImage("app", v1.Config{}, busybox, imageLayer{file("version", "1\n")})
	e.WriteFile("kept", "a\n")
	e.WriteFile("deleted", "")
	e.Create("--name", "box", "--image", "app", "--workspace", ".")
	first := e.Inspect("box").ImageDigest
	e.inside("box", "id -un; rm deleted; echo b >> kept; mkdir ~/notes; echo note > ~/notes/a; ln -s a ~/notes/link; touch /tmp/lost").WantStatus(0).WantStdout("user\n")
	e.importImage("app", v1.Config{User: "node"}, busybox, imageLayer{file("version", "2\n"), file("etc/passwd", "node:x:500:500::/var/node:/bin/sh\n")})
	e.Must("stop", "box")
	e.inside("box", "cat /version").WantStdout("1\n")
	e.Run("image", "rm", first).WantStatus(1).WantInStderr("in use by box")

	e.Must("snapshot", "box", "before")
	e.Run("image", "tag", "app", "before").WantStatus(1).WantInStderr("snapshot")
	e.Run("snapshot", "box", "app").WantStatus(1).WantInStderr("image")
	e.Run("image", "tag", "app", "host").WantStatus(1)
	e.Run("image", "switch", "box", "missing").WantStatus(1).WantInStderr("there is no image")
	e.Must("image", "switch", "box", "app")
	e.inside("box", "cat /version ~/notes/link; echo c >> kept; echo $HOME; touch ~/notes/b; ls; test ! -e /tmp/lost; stat -c '%u %a' /var").
		WantStatus(0).WantStdout("2\nnote\n/var/node\nkept\n0 755\n")
	e.Run("diff", "box").WantInStdout("+b\n+c\n", "deleted")
	e.Must("image", "tag", "--sandbox", "box", "base")
	e.Run("run", "--no-workspace", "--image", "base", "--", "sh", "-c", "cd /workspace; cat *").WantStdout("a\nb\nc\n")
	e.Must("image", "switch", "box", "host")
	e.inside("box", "cat ~/notes/a; stat -c %U kept").WantStatus(0).WantStdout("note\nuser\n")
	e.Run("image", "export", "--sandbox", "box", "-o", "x.tar").WantStatus(1).WantInStderr("not an image")

	e.Run("image", "rm", first).WantStatus(1).WantInStderr("before")
	e.Run("run", "--rm", "--image", "before", "--", "sh", "-c", "cat /version; stat -c %u kept").WantStdout("1\n1000\n")
	e.Must("snapshot", "rm", "before")
	e.Must("image", "rm", first, "app", "base")
	if left := e.Shell(`cd $PADDOCK_HOME/images/oci; find . -mindepth 2`); left != "" {
		t.Fatalf("left: %s", left)
	}
}

func TestAnImageNeedsNoShell(t *testing.T) {
	e := NewOrdinary(t)
	program := imagetest.Busybox(t)[3].Content
	e.WriteFile(e.Root+"/root.tar", string(imagetest.Tar(t, imagetest.File("cat", program).With(0o755, 0))))
	e.Shell("gzip -1 < ../root.tar | paddock image import - -t bare")
	e.WriteFile("a", "one\n")
	e.WriteFile("b", "")
	e.Create("--name", "box", "--image", "bare", "--workspace", ".")
	e.WriteFile("a", "two\n")
	e.Must("sync", "box")
	e.Run("exec", "box", "--", "/cat", "a").WantStatus(0).WantStdout("two\n")
	e.Run("shell", "box").WantStatus(api.StatusNotFound).WantInStderr("/bin/sh")
	e.must(os.Remove(e.Path("b")))
	e.Run("sync", "box").WantStatus(1).WantInStderr("image has no rm")
}

// UseBase makes the image, as an ordinary user and once for all tests.
func TestDebianIsMadeFromApt(t *testing.T) {
	e := NewOrdinary(t)
	e.UseBase()
	e.Lab()
	e.Create("--name", "box", "--image", "base")
	e.inside("box", `whoami; sudo id -u; sudo dpkg --audit; sudo apt-get -qq check; test ! -e /debs; stat -c '%a %G' /usr/bin/chage /etc/shadow`).
		WantStatus(0).WantStdout("user\n0\n2755 shadow\n640 shadow\n")
	for _, image := range e.images() {
		if len(image.Names) == 0 || image.Layers != 1 {
			t.Fatalf("its making left %+v", image)
		}
	}

	checkAptList(e, "base")
}

// Busybox takes Debian's place here, since storing a second Debian is slow and shows nothing more.
func TestABuiltInImageIsMadeOnFirstUseFromARegistrys(t *testing.T) {
	e := NewOrdinary(t)
	source := registryHost + "/private/debian:1"
	e.Environ = append(e.Environ, "PADDOCK_BASE_FROM="+source)
	e.Lab().Registry(registryHost)
	e.logIn()
	program := func(name, script string) imagetest.Entry {
		return imagetest.File("usr/bin/"+name, "#!/bin/sh\n"+script).With(0o755, 0)
	}
	root := append(imagetest.Busybox(t), imagetest.Dir("usr/sbin"), imagetest.Dir("etc/skel"), imagetest.Dir("etc/sudoers.d"),
		program("bash", `exec sh "$@"`), program("apt-get", `echo "$*" >> /asked`))
	e.WriteFile("root.tar", string(imagetest.Tar(t, root...)))
	e.Must("image", "import", "root.tar", "-t", source)
	e.Must("image", "push", source)
	e.Must("image", "rm", source)
	e.inImage("base-minimal", "whoami; sed 's/ -.* / /' /asked").WantStatus(0).WantStdout("user\nupdate\ninstall sudo\n")
	if boxes := e.Sandboxes(); len(boxes) > 0 {
		t.Fatalf("its making left %+v", boxes)
	}

	// An SDK would not wait for base, so the command that comes before it does.
	e.Serve()
	e.Run("image", "inspect", "base").WantStatus(1)
	e.Run("env").WantStatus(0).WantInStdout("export E2B_API_KEY=")
	e.Run("image", "inspect", "base").WantStatus(0)
}
