//go:build linux

package hostimage

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

func TestSystemComesWithoutSecrets(t *testing.T) {
	shown := []string{
		"/lib/libc.so x", "/etc/ld.so.cache x", "/etc/ssl/certs/ca.pem x", "/etc/java-17/security/java.security x",
		"/usr/local/etc/php/php.ini x", "/usr/src/linux-headers/Makefile x", "/usr/share/zoneinfo/UTC x", "/etc/localtime -> /usr/share/zoneinfo/UTC",
	}
	m := newMachine(t, shown...)
	for secret := range strings.FieldsSeq(`/etc/shadow /etc/passwd /etc/hosts /etc/machine-id /etc/pip.conf /etc/npmrc /etc/gitconfig
		/etc/environment /etc/profile.d/keys.sh /etc/ssh/ssh_host_key /etc/ssl/private/key /etc/ssl/certs/server.key /etc/maven/settings.xml
		/etc/java-17/management/jmxremote.password /usr/local/etc/npmrc /usr/etc/npmrc /usr/local/etc/ssh/key /usr/local/var/db
		/usr/src/app/.env /usr/src/app/main.js /var/lib/db /root/x /run/x /srv/x /usr/local/paddock/db`) {
		m.add(secret + " " + canary)
	}
	m.add("/etc/ssl/certs/both.pem -----BEGIN PRIVATE KEY-----" + canary)
	m.private = []string{"/usr/local/paddock"}
	v := m.view()
	for _, file := range shown {
		v.wantFiles(strings.Fields(file)[0])
	}
	v.wantFiles("/bin/sh")
	v.wantNoCanary()

	m.private = nil
	if found := m.view().canaries(); !slices.Equal(found, []string{"/usr/local/paddock/db"}) {
		t.Errorf("control: with Paddock's folder not marked, found %q", found)
	}
}

func TestHomeBelowUsrIsHidden(t *testing.T) {
	m := newMachine(t, "/usr/home/ada/notes "+canary)
	m.tools.Home = "/usr/home/ada"
	m.view().wantNoCanary()

	m.tools.Home = "/bin" // as some service accounts have
	m.view().wantFiles("/bin/sh")
}

func TestCredentialsMadeLaterAreHiddenToo(t *testing.T) {
	img := newMachine(t, "/usr/local/etc/other x").build().image
	for _, path := range []string{"usr/local/etc/npmrc", "usr/etc"} {
		var st unix.Stat_t
		if err := unix.Lstat(filepath.Join(img.Layers[0], path), &st); err != nil || !layer.IsWhiteout(&st) {
			t.Errorf("%s is not a whiteout: %v", path, err)
		}
	}
}

func TestOwnersAndModes(t *testing.T) {
	v := newMachine(t).view()
	for path, want := range map[string]layer.Attr{
		"/tmp":           {Mode: unix.S_IFDIR | 0o1777},
		"/etc/sudoers":   {Mode: unix.S_IFREG | 0o440},
		"/etc/shadow":    {Mode: unix.S_IFREG | 0o600},
		api.WorkspaceDir: {UID: api.DefaultUID, GID: api.DefaultUID, Mode: unix.S_IFDIR | 0o755},
		api.DefaultHome:  {UID: api.DefaultUID, GID: api.DefaultUID, Mode: unix.S_IFDIR | 0o755},
	} {
		if got := v.attrs[path]; got != want {
			t.Errorf("%s is %+v, want %+v", path, got, want)
		}
	}
}

func TestChangesOnTheHostAreNoticed(t *testing.T) {
	for name, change := range map[string]string{
		"a new program":   "~/.local/bin/new ELF",
		"a new manager":   "~/.cargo/bin/cargo ELF",
		"a new #! line":   "~/.local/bin/old #!/opt/x/bin/python",
		"a new version":   "~/.pyenv/versions/3.13/pip.conf x",
		"a link in /usr":  "/usr/bin/x -> /opt/x/bin/python",
		"a new host file": "/etc/fonts/fonts.conf x",
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, "~/.local/bin/old #!/bin/sh", "~/.pyenv/shims/x x", "~/.pyenv/versions/3.12/x x", "/opt/x/bin/python ELF")
			m.withPath("~/.local/bin:~/.cargo/bin:~/.pyenv/shims")
			before := m.build()
			for !before.host.unchanged() { // until the files are older than a clock tick
				before = m.build()
			}
			m.add(change)
			if before.host.unchanged() {
				t.Error("the old image would be reused")
			}
		})
	}
}

func TestLayersAreSharedAndComeBack(t *testing.T) {
	cache := filepath.Join(t.TempDir(), "images")
	images := make([]image.Image, 4)
	var builders sync.WaitGroup
	for i := range images {
		builders.Go(func() {
			var err error
			if images[i], err = Build(cache, nil); err != nil {
				t.Error(err)
			}
		})
	}
	builders.Wait()
	entries, err := os.ReadDir(cache)
	must(t, err)
	if len(entries) != 1 || slices.ContainsFunc(images, func(img image.Image) bool { return !reflect.DeepEqual(img, images[0]) }) {
		t.Fatalf("the cache holds %v, for %v", entries, images)
	}
	must(t, os.RemoveAll(cache))
	again, err := Build(cache, nil)
	must(t, err)
	_, err = os.Stat(filepath.Join(again.Layers[0], "etc/passwd"))
	must(t, err)
}

func BenchmarkBuildUnchanged(b *testing.B) {
	cache, tools := b.TempDir(), &api.HostTools{Home: os.Getenv("HOME"), Path: os.Getenv("PATH")}
	for b.Loop() {
		_, err := Build(cache, tools)
		must(b, err)
	}
}
