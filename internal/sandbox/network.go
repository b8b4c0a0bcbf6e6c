//go:build linux

package sandbox

import (
	"context"
	"crypto/x509"
	"errors"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/keylike"
	"github.com/paddock-sandbox/paddock/internal/netlog"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/secret"
	"github.com/paddock-sandbox/paddock/internal/trust"
)

const (
	// pruneEvery is how many sandboxes are removed between two prunings of their logs.
	pruneEvery = 64
	// configureTimeout bounds the wait for an agent, which is the guest's to stall.
	configureTimeout = 10 * time.Second
)

// networks is what the sandboxes' ways out have in common.
type networks struct {
	host      egress.Host
	authority *trust.Authority
	removals  atomic.Int64

	// mu is held while rules are compiled and set, so that the last to be set are the newest.
	mu    sync.Mutex
	gates map[*gate]struct{}
}

// gate is one run's gateway and log.
type gate struct {
	*egress.Gateway
	log     *netlog.Log
	network api.Network // guarded by networks.mu
}

// openNetworks runs once the sandboxes and snapshots are loaded, and before any has a run.
func (m *Manager) openNetworks() error {
	private, err := policy.ParsePrivate(strings.Join(m.Settings.All(config.AllowPrivate), ","))
	if err != nil {
		return api.Errorf(api.Invalid, "%s: %w", policy.PrivateSetting, err)
	}
	n := &m.networks
	n.authority, n.gates = trust.New(filepath.Join(m.Dirs.Data, "trust"), os.Getenv), map[*gate]struct{}{}
	n.host = egress.Host{Network: egress.HostNetwork(private, os.Getenv), Certificate: n.authority.Certificate, Secrets: m.Secrets}
	m.closeClusterAddresses()
	m.Secrets.Upstream = n.host.Network.Transport()
	m.Secrets.Sweep(m.grantsInUse())
	m.Secrets.Watch(m.followSecrets)
	m.watchers.Go(m.pruneNetLogs)
	return nil
}

// HostNetwork is how the gateways resolve names and judge addresses.
func (m *Manager) HostNetwork() egress.Network { return m.networks.host.Network }

// Policy returns the rules that apply to a sandbox now, its secrets' hosts included.
func (m *Manager) Policy(ref string) (*policy.Policy, error) {
	b, err := m.find(ref)
	if err != nil {
		return nil, err
	}
	rules, err := m.compile(b.snapshot().Network)
	return rules.Policy, err
}

// FlushNetLog has a running sandbox's log say at once how many entries it has dropped.
func (m *Manager) FlushNetLog(ref string) {
	if b, err := m.find(ref); err == nil {
		if r := b.currentRun(); r != nil {
			r.gate.log.Flush()
		}
	}
}

// UpdateNetwork changes what a sandbox may reach. Change is given a copy. When it
// returns, what is no longer allowed has been cut, and new commands get the new variables.
func (m *Manager) UpdateNetwork(ctx context.Context, ref string, change func(*api.Network) error) (api.Sandbox, error) {
	return m.withOp(ctx, ref, func(b *box) error { return m.updateNetwork(ctx, b, change) })
}

// updateNetwork is UpdateNetwork for a caller that holds op.
func (m *Manager) updateNetwork(ctx context.Context, b *box, change func(*api.Network) error) error {
	if err := m.ensureLocal(ctx, b); err != nil { // or another host could wake it with the old rules
		return err
	}
	m.noticeCrash(ctx, b)
	before := b.snapshot()
	next := before
	next.Network = before.Network.Clone()
	if err := change(&next.Network); err != nil {
		return err
	}
	if err := m.settleNetwork(ctx, &next, before.Network.Secrets); err != nil {
		return err
	}
	defer m.releaseSecrets(slices.Concat(before.Network.Secrets, next.Network.Secrets))
	if err := m.commit(ctx, b, next); err != nil {
		return err
	}
	r := b.currentRun()
	if r == nil {
		return nil
	}
	m.networks.mu.Lock()
	r.gate.network = next.Network
	m.applyRules(r.gate)
	m.networks.mu.Unlock()
	if slices.Equal(before.baseEnv(), next.baseEnv()) {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), configureTimeout)
	defer cancel()
	err := m.Meter.Allow(next.Tenancy.Team) // a thaw would undo a budget's freeze
	if err == nil {
		err = r.setFrozen(ctx, false)
	}
	if err == nil {
		err = r.agent.Configure(ctx, wire.Configure{Config: m.agentConfig(b, next)})
	}
	if err != nil {
		return api.Errorf(api.Unavailable, "the rules apply, but the sandbox did not take its new variables: %w", err).
			WithHint("It gets them when it next starts.")
	}
	return nil
}

// settleNetwork checks a record's network, and stores its inline secrets. Those in held pass as they are.
// The caller follows with releaseSecrets, once the record is in use or is given up.
func (m *Manager) settleNetwork(ctx context.Context, rec *record, held []api.SecretGrant) error {
	grants, err := m.Secrets.Grant(ctx, rec.Network.Secrets, held)
	if err != nil {
		return err
	}
	rec.Network.Secrets = grants
	if team := rec.Tenancy.Team; team != "" {
		rec.Network.Team = team
	}
	rules, err := m.compile(rec.Network)
	if err == nil && rules.Policy.Open() && !rec.Network.ExposeKeys {
		if names := keylike.Names(rec.Env, grants); len(names) > 0 {
			err = keylike.Exposed(names)
		}
	}
	if err == nil {
		err = checkEnv(api.Texts(rec.Network.PresetEnv()))
	}
	if err != nil {
		m.releaseSecrets(grants)
	}
	return err
}

func (m *Manager) compile(network api.Network) (*egress.Rules, error) {
	compiled, err := policy.New(m.underOperator(network), m.Secrets.Hosts(network.Secrets)...)
	headers, badHeaders := secret.CompileHeaders(network)
	rules := &egress.Rules{Policy: compiled, Grants: network.Secrets, Headers: headers}
	if network.HostCertificate != "" {
		if rules.HostRoots = x509.NewCertPool(); !rules.HostRoots.AppendCertsFromPEM([]byte(network.HostCertificate)) {
			err = errors.Join(err, api.Errorf(api.Invalid, "host_certificate holds no certificate in PEM"))
		}
	}
	return rules, errors.Join(err, badHeaders)
}

// applyRules closes a gate whose rules no longer compile. The caller holds networks.mu.
func (m *Manager) applyRules(g *gate) {
	rules, err := m.compile(g.network)
	if err != nil {
		slog.Error("closing a sandbox's network, whose rules cannot be read", "error", err)
		rules, _ = m.compile(api.Network{}) // which cannot fail
	}
	g.SetRules(rules)
}

// followSecrets runs when a secret has changed, for its hosts may have.
func (m *Manager) followSecrets() {
	m.networks.mu.Lock()
	defer m.networks.mu.Unlock()
	for g := range m.networks.gates {
		if len(g.network.Secrets) > 0 {
			m.applyRules(g)
		}
	}
}

func (m *Manager) openGate(b *box, network api.Network) (*gate, error) {
	log, err := netlog.Open(netlog.Dir(m.Dirs.Data), b.id, b.name)
	if err != nil {
		return nil, err
	}
	n := &m.networks
	g := &gate{Gateway: egress.New(&n.host, b.ref(), filepath.Join(b.dir, netFolder), log.Record), log: log, network: network}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.gates[g] = struct{}{}
	m.applyRules(g)
	return g, nil
}

func (m *Manager) closeGate(g *gate) {
	m.networks.mu.Lock()
	delete(m.networks.gates, g)
	m.networks.mu.Unlock()
	g.Close()
	if err := g.log.Close(); err != nil {
		slog.Warn("closing a network log", "error", err)
	}
}

// quietFor is zero while a connection is open: a pause would break it, and a frozen guest would not hear it.
func (g *gate) quietFor() time.Duration {
	open, lastMoved := g.Activity()
	if open > 0 {
		return 0
	}
	return time.Since(lastMoved)
}

// baseEnv is what every command starts with. Later pairs win.
func (r record) baseEnv() []api.Text {
	env := slices.Concat(r.Image.Env, trust.Environment(), r.Network.PresetEnv(), api.Strings(r.agentEnv()), api.Strings(r.Env), secret.Environment(r.Network.Secrets))
	if mayInspect(r.Network) {
		env = append(env, trust.JavaVariable(env))
	}
	return api.Texts(env)
}

func mayInspect(network api.Network) bool {
	rules := slices.Concat(network.Allow, network.Deny)
	for preset := range maps.Values(network.Presets) {
		rules = append(rules, preset.Rules...)
	}
	return len(network.Secrets)+len(network.Headers) > 0 || slices.ContainsFunc(rules, func(text string) bool {
		rule, _ := policy.Parse(text) // they were checked when they were set
		return rule.Method != "" || len(rule.Path) > 0
	})
}

func (r record) trustingImage() image.Image {
	img := r.Image
	if r.TrustLayer != "" {
		img.Layers = append([]string{r.TrustLayer}, img.Layers...)
	}
	return img
}

// grants is safe on nil.
func (s *snapshot) grants() []api.SecretGrant {
	if s == nil {
		return nil
	}
	return s.Record.Network.Secrets
}

func (m *Manager) grantsInUse() (grants []api.SecretGrant) {
	for _, rec := range m.records() {
		grants = append(grants, rec.Network.Secrets...)
	}
	return grants
}

// releaseSecrets deletes the inline secrets among grants that nothing holds.
func (m *Manager) releaseSecrets(grants []api.SecretGrant) {
	if slices.ContainsFunc(grants, func(grant api.SecretGrant) bool { return grant.InlineID != "" }) {
		m.Secrets.Release(grants, m.grantsInUse())
	}
}

// forgetNetwork follows a sandbox's removal.
func (m *Manager) forgetNetwork(rec record) {
	m.releaseSecrets(rec.Network.Secrets)
	if m.networks.removals.Add(1)%pruneEvery == 0 {
		m.watchers.Go(m.pruneNetLogs)
	}
}

func (m *Manager) pruneNetLogs() {
	err := netlog.Prune(netlog.Dir(m.Dirs.Data), func(id string) bool {
		_, err := m.find(id)
		return err == nil
	})
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		slog.Warn("pruning the network logs", "error", err)
	}
}
