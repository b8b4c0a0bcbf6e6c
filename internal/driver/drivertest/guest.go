//go:build linux

package drivertest

import (
	"bytes"
	"context"
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
	"github.com/paddock-sandbox/paddock/internal/image/hostimage"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/link"
)

const (
	token = "conformance"
	// patience is for hangs. An emulated machine on a busy host is very slow.
	patience = 4 * time.Minute
)

// machine is one guest under test.
type machine struct {
	t      *testing.T
	driver driver.Driver
	tier   api.Tier
	spec   driver.Spec
	guest  driver.Guest
	link   *link.Link
	agent  *guestclient.Client
}

func newMachine(t *testing.T, d driver.Driver, agent string) *machine {
	m := &machine{t: t, driver: d}
	root := t.TempDir()
	img, err := hostimage.Build(filepath.Join(root, "images"), nil)
	m.must(err)
	config, err := json.Marshal(wire.Config{Token: token, Gateway: driver.GatewayAddr.String(), Env: api.Texts(img.Env), Workdir: api.WorkspaceDir})
	m.must(err)
	m.spec = driver.Spec{
		RunDir: filepath.Join(root, "run"), Image: img, Layers: []string{filepath.Join(root, "layers", "top")},
		WorkspaceBase: filepath.Join(root, "base"), Agent: agent, AgentConfig: config,
		Limits: api.Limits{MemoryBytes: 1 << 30, DiskBytes: 64 << 20},
	}
	m.must(os.MkdirAll(m.spec.Layers[0], 0o700))
	m.must(os.Mkdir(m.spec.WorkspaceBase, 0o755))
	t.Cleanup(func() {
		m.destroy()
		m.must(layer.RemoveAll(m.spec.Layers[0]))
	})
	return m
}

func (m *machine) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

// write makes a file below a host folder.
func (m *machine) write(dir, name, content string) {
	m.t.Helper()
	path := filepath.Join(dir, name)
	m.must(os.MkdirAll(filepath.Dir(path), 0o755))
	m.must(os.WriteFile(path, []byte(content), 0o644))
}

func (m *machine) tryStart(ctx context.Context) (err error) {
	m.must(os.Mkdir(m.spec.RunDir, 0o700))
	m.guest, err = m.driver.Start(ctx, m.spec)
	return err
}

func (m *machine) start() {
	m.t.Helper()
	m.must(m.tryStart(m.t.Context()))
	m.connect()
}

func (m *machine) connect() {
	m.t.Helper()
	l, err := link.Attach(m.guest.Link(), nil)
	m.must(err)
	m.link = l
	m.agent = guestclient.New(func(ctx context.Context) (net.Conn, error) { return l.Dial(ctx, wire.Port) }, token)
	for deadline := time.Now().Add(patience); ; time.Sleep(2 * time.Millisecond) {
		if _, err = m.agent.Hello(m.t.Context()); err == nil || time.Now().After(deadline) {
			m.must(err)
			return
		}
	}
}

// letGo does what the end of a daemon does.
func (m *machine) letGo() {
	if m.link != nil {
		m.link.Close()
	}
	if m.guest != nil {
		m.must(m.guest.Close())
	}
	m.link, m.guest = nil, nil
}

func (m *machine) destroy() {
	m.must(m.driver.Destroy(context.Background(), m.spec.RunDir))
	m.letGo()
	m.must(os.RemoveAll(m.spec.RunDir))
}

func (m *machine) awaitEnd() {
	m.t.Helper()
	select {
	case <-m.guest.Done():
	case <-time.After(patience):
		m.t.Fatal("the guest has not ended")
	}
}

// try runs a shell script that ends at its first error, and returns all its output.
func (m *machine) try(user, script string) (output string, status int, err error) {
	ctx, cancel := context.WithTimeout(m.t.Context(), patience)
	defer cancel()
	go func(ended <-chan struct{}) {
		select {
		case <-ended:
			cancel()
		case <-ctx.Done():
		}
	}(m.guest.Done())
	if !m.tier.Has(api.CanSwitchUsers) {
		user = "" // the one user has all that root could have
	}
	var out bytes.Buffer
	command := api.Command{Argv: []api.Text{"bash", "-ec", api.Text("exec 2>&1\n" + script)}, User: user}
	exit, err := m.agent.Run(ctx, command, guestclient.Streams{Stdout: &out})
	if err != nil {
		return out.String(), 0, err
	}
	return out.String(), exit.Status, nil
}

// want runs a script as the default user, and checks that it succeeds with this output.
func (m *machine) want(script, output string) {
	m.t.Helper()
	m.wantAs("", script, output)
}

func (m *machine) wantAs(user, script, output string) {
	m.t.Helper()
	got, status, err := m.try(user, script)
	if err != nil || status != 0 || got != output {
		m.t.Errorf("%s\nstatus %d, error %v, output:\n%s\nwant:\n%s", script, status, err, got, output)
	}
}

// refused runs a script as root, and checks that it fails with this in its output.
func (m *machine) refused(script, message string) {
	m.t.Helper()
	got, status, err := m.try("root", script)
	if err != nil || status == 0 || !bytes.Contains([]byte(got), []byte(message)) {
		m.t.Errorf("%s\nstatus %d, error %v, output:\n%s\nwant a failure with %q", script, status, err, got, message)
	}
}
