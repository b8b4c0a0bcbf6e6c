//go:build linux

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
	"github.com/paddock-sandbox/paddock/internal/pgtest"
)

// wire passes TCP connections on, until a test cuts it.
type wire struct {
	mu   sync.Mutex
	down bool
	open []net.Conn
}

func newWire(listener net.Listener, dial func(context.Context) (net.Conn, error)) *wire {
	w := &wire{}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				w.set(true)
				return
			}
			go w.carry(near, dial)
		}
	}()
	return w
}

func (w *wire) carry(near net.Conn, dial func(context.Context) (net.Conn, error)) {
	defer near.Close()
	far, err := dial(context.Background())
	if err != nil {
		return
	}
	defer far.Close()
	w.mu.Lock()
	down := w.down
	w.open = append(w.open, near)
	if w.mu.Unlock(); !down {
		go func() { _, _ = io.Copy(far, near); far.Close() }()
		_, _ = io.Copy(near, far)
	}
}

func (w *wire) set(down bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.down = down; down {
		for _, conn := range w.open {
			conn.Close()
		}
		w.open = nil
	}
}

// startPostgres returns a server whose database "postgres" is empty.
func startPostgres(t *testing.T) *pgtest.Server {
	server, err := pgtest.Start("-F")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	return server
}

// smallBase is an image that is enough for E2B's SDK, and crosses a bucket in a moment.
func smallBase(t *testing.T) io.Reader {
	bash := imagetest.File("usr/bin/bash", "#!/bin/sh\nexec /bin/sh \"$@\"\n").With(0o755, 0)
	entries := append(imagetest.Busybox(t), bash)
	libraries, err := exec.Command("ldd", "/usr/bin/curl").Output()
	imagetest.Must(t, err)
	for _, path := range strings.Fields("/usr/bin/curl " + string(libraries)) {
		if content, err := os.ReadFile(path); path[0] == '/' && err == nil {
			entries = append(entries, imagetest.File(path[1:], string(content)).With(0o755, 0))
		}
	}
	return bytes.NewReader(imagetest.Saved(t, imagetest.Image(t, v1.Config{}, entries)))
}

// steps is E2B's SDK, at work in testdata/node/cluster/steps.mjs.
type steps struct {
	t       *testing.T
	process *Process
	done    int
}

func startSteps(t *testing.T, e *Env) *steps {
	return &steps{t: t, process: (&Server{env: e}).Node("cluster/steps.mjs").Start()}
}

// do fails the test if the step does. It returns the step's value as JSON, or a string as it is.
func (s *steps) do(step ...any) string {
	s.t.Helper()
	line, _ := json.Marshal(step)
	s.process.Send(string(line) + "\n")
	answered := func() bool { return strings.Count(s.process.Stdout(), "\n") > s.done }
	if eventually(3*patience, func() bool { return answered() || s.process.Ended() }); !answered() {
		s.t.Fatalf("%s gave no answer:\n%s", line, s.process.Stderr())
	}
	var outcome struct {
		Value json.RawMessage
		Error string
	}
	if err := json.Unmarshal([]byte(strings.Split(s.process.Stdout(), "\n")[s.done]), &outcome); err != nil || outcome.Error != "" {
		s.t.Fatalf("%s failed: %v %s", line, err, outcome.Error)
	}
	s.done++
	text := string(outcome.Value)
	_ = json.Unmarshal(outcome.Value, &text) // if it is a string
	return text
}

func (s *steps) want(wanted string, step ...any) {
	s.t.Helper()
	if got := s.do(step...); got != wanted {
		s.t.Fatalf("%v gave %q, and not %q", step, got, wanted)
	}
}

// operator runs the command line against a cluster, wherever that is.
type operator func(args ...string) *Command

func (o operator) json(into any, args ...string) {
	o(append(args, "--json")...).Run().WantStatus(0).JSON(into)
}

func (o operator) sandbox(id string) api.Sandbox {
	var all []api.Sandbox
	o.json(&all, "ls")
	return append(slices.DeleteFunc(all, func(s api.Sandbox) bool { return s.ID != id }), api.Sandbox{})[0]
}

func (o operator) awaitSandbox(t *testing.T, id string, state api.State, node string) {
	t.Helper()
	WaitFor(t, fmt.Sprintf("sandbox %s to be %s on %s", id, state, node), func() bool {
		found := o.sandbox(id)
		if found.State == api.Paused && strings.Contains(found.Reason, "idle") {
			found.State = api.Running // on a slow machine, it has waited that long
		}
		return found.State == state && found.Node == node
	})
}

func awaitOffer(t *testing.T, postgres *pgtest.Server, id string) {
	t.Helper()
	WaitFor(t, "the archive to be on offer", func() bool {
		return postgres.Exec("postgres", "SELECT 1 / count(*) FROM sandboxes WHERE save IS NOT NULL AND id = '"+id+"'") == nil
	})
}

// seed gives the cluster its base image, and the Env's commands a key.
func (o operator) seed(e *Env, base io.Reader) {
	importing := o("image", "import", "-", "-t", "base")
	importing.Stdin = base
	importing.Run().WantStatus(0)
	var variables map[string]string
	o.json(&variables, "env", "--no-base")
	for name, value := range variables {
		e.Environ = append(e.Environ, name+"="+value)
	}
}

// labCluster is a cluster of plain processes. Each member has a public address of the lab.
type labCluster struct {
	t        *testing.T
	e        *Env
	postgres *pgtest.Server
	bucket   *faultyBucket
	ports    int
}

const (
	clusterDomain = "box.example.com"
	clusterSecret = "a made-up secret that is long enough for a cluster"
)

func newLabCluster(t *testing.T) *labCluster {
	e := New(t)
	e.WriteFile("secret", clusterSecret+"\r\n")
	return &labCluster{t: t, e: e, bucket: startBucket(t, e), postgres: startPostgres(t), ports: 7000}
}

type member struct {
	*Process
	c            *labCluster
	home, url    string
	programs     string // the folder of its paddock
	environ      []string
	in, database *wire
}

// member makes one, without starting it.
func (c *labCluster) member(role, name string) *member {
	c.ports++
	l, host, inner := c.e.Lab(), name+".cluster.example.com", fmt.Sprint("127.0.0.1:", c.ports)
	m := &member{c: c, home: filepath.Join(c.e.Root, name), url: "http://" + host, programs: c.e.bin}
	m.in = newWire(l.Listen(host, 80), func(ctx context.Context) (net.Conn, error) { return l.Dial(ctx, "tcp", inner) })
	m.database = newWire(l.Listen("db.example.com", c.ports), c.postgres.Dial)
	m.environ = append(c.bucket.Env(), "PADDOCK_BUCKET_ENDPOINT=http://127.0.0.1:9000",
		"PADDOCK_HOME="+m.home, "PADDOCK_ROLE="+role, "PADDOCK_MEMBER_NAME="+name, "PADDOCK_MEMBER_LEASE=6s",
		"PADDOCK_LISTEN="+inner, "PADDOCK_ADVERTISE="+host+":80", "PADDOCK_CLUSTER_SECRET="+c.e.Path("secret"),
		"PADDOCK_URL=http://api1.cluster.example.com", "PADDOCK_DOMAIN="+clusterDomain,
		fmt.Sprintf("PADDOCK_DATABASE=postgres://paddock@db.example.com:%d/postgres?sslmode=disable", c.ports))
	return m
}

// command runs on the member's own socket.
func (m *member) command(args ...string) *Command {
	command := m.c.e.HostCommand(filepath.Join(m.programs, "paddock"), args...)
	command.Env = m.environ
	return command
}

func (m *member) start() *member {
	t, process := m.c.t, m.command("serve").Start()
	m.Process = process
	t.Cleanup(func() {
		if !process.Ended() {
			m.removeSandboxes()
			m.stop()
		}
		log := process.Stderr()
		if strings.Contains(log, "DATA RACE") || strings.Contains(log, "panic") || t.Failed() {
			t.Errorf("the log of %s ends:\n%s", filepath.Base(m.home), log[max(0, len(log)-logTailBytes):])
		}
	})
	process.Expect("Paddock is serving")
	return m
}

func (m *member) removeSandboxes() {
	m.database.set(false)
	left, _ := os.ReadDir(filepath.Join(m.home, "sandboxes"))
	for _, entry := range left {
		m.command("rm", "--force", entry.Name()).Run()
	}
}

func (m *member) stop() {
	m.Signal(syscall.SIGTERM)
	m.Wait().WantStatus(0)
}

// upgrade gives a member that is stopped what passes for another build, and nothing of its old one.
func (m *member) upgrade() {
	e, old := m.c.e, m.programs
	m.programs = m.home + "-bin"
	e.Shell(fmt.Sprintf("cp -al %s %s; rm -r %[2]s/paddock-guest %s/builds", old, m.programs, m.home))
	agent := []byte(e.ReadFile(old + "/paddock-guest"))
	const buildID = len("Go\x00\x00") // follows the name of its note
	agent[bytes.Index(agent, []byte("Go\x00\x00"))+buildID] ^= 1
	e.must(os.WriteFile(m.programs+"/paddock-guest", agent, 0o755))
}

func (m *member) cutOff(down bool) {
	m.in.set(down)
	m.database.set(down)
}

func (o operator) node(name string) (found api.Member) {
	var members []api.Member
	o.json(&members, "cluster", "ls")
	for _, m := range members {
		if m.Name == name {
			found = m
		}
	}
	return found
}

func (o operator) awaitReady(t *testing.T, node string) {
	t.Helper()
	WaitFor(t, node+" to be ready", func() bool { return o.node(node).State == api.MemberReady })
}
