//go:build linux

package e2e

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
	"github.com/paddock-sandbox/paddock/internal/lab"
)

const registryHost = "registry.example.com"

func withRegistry(t *testing.T) (*Env, *lab.Registry) {
	t.Helper()
	e := NewOrdinary(t)
	e.Environ = append(e.Environ, "PADDOCK_REGISTRY="+registryHost)
	return e, e.Lab().Registry(registryHost)
}

func (e *Env) logIn() {
	e.t.Helper()
	e.WriteFile(e.Home+"/.docker/config.json", fmt.Sprintf(`{"auths": {%q: {"username": %q, "password": %q}}}`, registryHost, lab.RegistryUser, lab.RegistryPassword))
}

func digestOf(t *testing.T, thing interface{ Digest() (v1.Hash, error) }) string {
	t.Helper()
	digest, err := thing.Digest()
	imagetest.Must(t, err)
	return digest.String()
}

func forPlatform(img v1.Image, arch string) mutate.IndexAddendum {
	return mutate.IndexAddendum{Add: img, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}}
}

func TestPullAndPush(t *testing.T) {
	e, registry := withRegistry(t)
	top := imagetest.Layer(t, true, imagetest.File("hello", "from zstd\n"))
	img, err := mutate.AppendLayers(imagetest.Image(t, v1.Config{}, imagetest.Busybox(t)), top)
	e.must(err)
	foreign := forPlatform(imagetest.Image(t, v1.Config{}), "s390x")
	registry.Put("library/tools:1", mutate.AppendManifests(empty.Index, foreign, forPlatform(img, runtime.GOARCH)))
	registry.Put("library/tools:foreign", mutate.AppendManifests(empty.Index, foreign))
	registry.Put("private/tools:1", img)

	e.Run("create", "--image", "tools").WantStatus(1).WantInStderr("tools:latest")
	if asked := registry.API.Requests(); len(asked) > 0 {
		t.Fatalf("a bare word went to the registry: %v", asked)
	}
	registry.Break(digestOf(t, top), lab.RateLimit, lab.Cut, lab.Corrupt)
	e.Run("run", "--image", "tools:1", "--", "cat", "/hello").WantStatus(0).WantStdout("from zstd\n")
	e.Run("image", "pull", "tools:2").WantStatus(1).WantInStderr("has no image")
	e.Run("image", "pull", "tools:foreign").WantStatus(1).WantInStderr("linux/s390x")

	private, downloads := registryHost+"/private/tools:1", len(registry.Blobs.Requests())
	e.Run("image", "pull", private).WantStatus(1).WantInStderr("refused", "docker login")
	e.Run("image", "push", "tools:1", "team/tools:1").WantStatus(1).WantInStderr("refused")
	e.logIn()
	e.Run("image", "pull", private).WantStatus(0).WantStdout(digestOf(t, img) + "\n")
	if now := registry.Blobs.Requests(); len(now) != downloads || slices.ContainsFunc(now, func(r lab.Request) bool { return r.Header.Get("Authorization") != "" }) {
		t.Fatalf("blobs were fetched again, or their host was sent a token: %v", now)
	}

	e.WriteFile(e.Home+"/.docker/config.json", `{"credsStore": "lab"}`)
	e.WriteFile(e.Home+"/docker-credential-lab", fmt.Sprintf("#!/bin/sh\necho '{\"Username\": %q, \"Secret\": %q}'\n", lab.RegistryUser, lab.RegistryPassword))
	e.Shell(`chmod +x ~/docker-credential-lab; PATH=$PATH:$HOME
		paddock image push tools:1 team/tools:1
		paddock create --name box --image tools:1; paddock exec box -- sh -c 'echo mine > ~/file'
		paddock image push --sandbox box team/box:1
		paddock image pull team/box:1`)
	if got := registry.Get("team/tools:1").Digest.String(); got != digestOf(t, img) {
		t.Fatalf("the push changed the digest to %s", got)
	}
	e.Run("run", "--image", "team/box:1", "--", "cat", "/home/user/file").WantStatus(0).WantStdout("mine\n")
	if found := e.Shell("cd; grep -rlD skip " + lab.RegistryPassword + " . $PADDOCK_HOME"); found != "./docker-credential-lab\n" {
		t.Fatalf("the password is in %q", found)
	}
	// A caller of the API has the daemon pull for it.
	_, err = e.Client().Create(t.Context(), api.CreateRequest{Image: "team/tools@" + digestOf(t, img)})
	e.must(err)
}

func TestABrokenOrKilledPullLeavesNothing(t *testing.T) {
	e, registry := withRegistry(t)
	top := imagetest.Layer(t, false, imagetest.File("b", "b"))
	img, err := mutate.AppendLayers(imagetest.Image(t, v1.Config{}, imageLayer{imagetest.File("a", "a")}), top)
	e.must(err)
	registry.Put("team/app:1", img)
	wantNothing := func() {
		t.Helper()
		WaitFor(t, "an empty store", func() bool { return len(e.images()) == 0 && e.Shell("find $PADDOCK_HOME/images/oci -mindepth 2") == "" })
	}
	registry.Break(digestOf(t, top), slices.Repeat([]lab.Fault{lab.Corrupt}, 4)...)
	e.Run("image", "pull", "team/app:1").WantStatus(1).WantInStderr("after 4 tries")
	wantNothing()
	for _, killDaemon := range []bool{false, true} {
		registry.Break(digestOf(t, top), lab.Stall)
		before := len(registry.Blobs.Requests())
		pull := e.Command("image", "pull", "team/app:1").Start()
		WaitFor(t, "the download", func() bool {
			return slices.ContainsFunc(registry.Blobs.Requests()[before:], func(r lab.Request) bool { return strings.HasSuffix(r.URI, digestOf(t, top)) })
		})
		if killDaemon {
			crashDaemon(t, e)
		} else {
			pull.Signal(syscall.SIGKILL)
		}
		if result := pull.Wait(); result.Status == 0 {
			t.Fatal(result)
		}
		wantNothing()
	}
	e.Must("image", "pull", "team/app:1")
}
