//go:build linux

package e2e

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
	"github.com/paddock-sandbox/paddock/internal/lab"
)

func serveBase(e *Env, flags ...string) *Server {
	e.t.Helper()
	e.UseBase()
	return e.Serve(flags...)
}

func TestE2BSandboxes(t *testing.T) {
	e := New(t)
	serveBase(e).Node("control/sandboxes.mjs").Run().WantStatus(0)
	if left := e.Sandboxes(); len(left) > 0 {
		t.Errorf("killed sandboxes are still there: %v", left)
	}
}

func TestE2BVolumes(t *testing.T) {
	EachUser(t, func(_ *testing.T, e *Env) { serveBase(e).Node("control/volumes.mjs").Run().WantStatus(0) })
}

// echoKeyHeader answers with the header X-Key, and then with its last character.
func echoKeyHeader(w http.ResponseWriter, r *http.Request) {
	key := r.Header.Get("X-Key")
	fmt.Fprintln(w, key, key[max(len(key)-1, 0):])
}

func TestE2BNetwork(t *testing.T) {
	const inside = "10.77.0.5" // in the lab
	e := New(t)
	e.UseBase()
	l := e.Lab()
	a := l.HTTPS("a.example.com", http.HandlerFunc(echoKeyHeader))
	l.HTTPS("b.example.com", http.HandlerFunc(echoKeyHeader))
	banned, private := l.HTTPS("banned.example.com", nil), l.HTTP(inside, nil)
	l.Point("inside.example.com", l.Addr(inside))
	e.Environ = append(e.Environ, "PADDOCK_ALLOW_PRIVATE="+inside)
	s := e.Serve("--deny-egress", "banned.example.com")
	s.Node("control/network.mjs", l.Addr("a.example.com").String(), inside).Run().WantStatus(0)
	if banned.Connections()+private.Connections() > 0 {
		t.Error("a key got past the operator's limits")
	}
	if !strings.Contains(fmt.Sprint(a.Requests()), "Bearer made-up-value-1") {
		t.Errorf("the secret did not arrive: %v", a.Requests())
	}
	own := e.Create("--image", "base", "--allow", "inside.example.com", "--allow", "banned.example.com")
	guestShell(e, own, "curl -fsS http://inside.example.com https://banned.example.com").WantStatus(0)
}

func TestE2BCreateThatFindsNoRoomLeavesNothing(t *testing.T) {
	e := New(t)
	e.Environ = append(e.Environ, "PADDOCK_MEMORY_CAP=16M")
	const script = `const { Sandbox, ServiceBusyError } = await import('e2b')
		await Sandbox.create().catch((error) => console.log(error instanceof ServiceBusyError || error))`
	serveBase(e).Node("--input-type=module", "-e", script).Run().WantStdout("true\n")
	if left := e.Sandboxes(); len(left) > 0 {
		t.Errorf("there are orphans: %v", left)
	}
}

func TestE2BCommandLine(t *testing.T) {
	s := serveBase(New(t))
	cli := func(args ...string) Result {
		return s.Node(append([]string{"node_modules/.bin/e2b"}, args...)...).Run().WantStatus(0)
	}
	cli("sandbox", "create", "--detach", "base")
	id := s.env.Sandboxes()[0].ID
	cli("sandbox", "list").WantInStdout(id)
	cli("sandbox", "exec", id, "--", "echo", "hello").WantInStdout("hello")
	cli("sandbox", "logs", id).WantInStdout("Sandbox created")
	cli("sandbox", "metrics", id).WantInStdout("Memory")
	cli("sandbox", "pause", id)
	cli("sandbox", "resume", id)
	cli("template", "list")
	cli("sandbox", "kill", id)
	if left := s.env.Sandboxes(); len(left) > 0 {
		t.Errorf("the sandbox is still there: %v", left)
	}
}

func TestE2BTemplates(t *testing.T) {
	e := New(t)
	e.UseBase()
	l := e.Lab()
	registry := l.Registry(registryHost)
	tools := imagetest.Image(t, v1.Config{}, imagetest.Busybox(t))
	registry.Put("private/tools:1", tools)
	config, err := tools.RawConfigFile()
	e.must(err)
	// This one describes the same image, as a stranger could, but lacks its layer.
	private := registry.Get("private/tools:1")
	l.HTTPS("hollow.example.com", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasSuffix(r.URL.Path, fmt.Sprintf("%x", sha256.Sum256(config))):
			_, _ = w.Write(config)
		case strings.Contains(r.URL.Path, "/blobs/"):
			http.NotFound(w, r)
		default:
			w.Header().Set("Content-Type", string(private.MediaType))
			_, _ = w.Write(private.Manifest)
		}
	}))
	s := e.Serve()
	s.Node("control/templates.mjs", s.NewKey("other"), lab.RegistryUser, lab.RegistryPassword).Run().WantStatus(0)
}
