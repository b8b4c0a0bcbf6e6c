//go:build linux

// Package node makes a daemon one of a cluster's nodes.
//
// The daemon runs its sandboxes as on one host, from its own journal, and reports
// them to the cluster's store. It needs that store's consent for one thing only: to
// change a sandbox that is at rest in the bucket. So an outage stops nothing that
// runs, and a sandbox that runs is never started a second time.
package node

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/cluster"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/durable"
	"github.com/paddock-sandbox/paddock/internal/e2b"
	"github.com/paddock-sandbox/paddock/internal/image/imagestore"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/schedule"
	"github.com/paddock-sandbox/paddock/internal/team"
	"github.com/paddock-sandbox/paddock/internal/trust"
)

const (
	sharedCA   = "gateway-ca"
	sharedSeed = "env-seed"
	// secretPrefix begins the names of the operator's own secrets.
	secretPrefix = "secret/"
	// maxTemplates bounds what a node says of itself each second.
	maxTemplates = 256
)

// Node is a daemon's membership. Call Connect, Attach and Start, in that order.
type Node struct {
	*cluster.Member
	dataDir   string
	state     *state
	sandboxes *sandbox.Manager
	schedules *schedule.Scheduler
	control   *e2b.Server

	// alive ends at Close, and workers counts the goroutines that then return.
	alive   context.Context
	end     context.CancelFunc
	workers sync.WaitGroup
	// started is closed once the fields above are set.
	started chan struct{}

	doors   doors
	reports reports
	images  images
	homes   *cluster.Homes
	// heldVolumes has the teams for which takeVolumes has succeeded.
	heldVolumes sync.Map
	peers       atomic.Pointer[peers]
	reserving   sync.Mutex
	// behind is set while the cluster's rows may differ from this node's in any way.
	behind atomic.Bool
	// arrived is set when sandboxes have come, whose schedules are to be taken up.
	arrived atomic.Bool
	// newcomer is set when a member has joined.
	newcomer atomic.Bool
	// cordoned is set while Kubernetes wants the node empty, and stopping once the daemon is to end.
	cordoned, stopping atomic.Bool
	// creating counts the creates in progress.
	creating atomic.Int64
	renewing sync.Mutex
	// unownedSince is when takeUnowned first saw each sandbox.
	unownedSince map[string]time.Time
}

// New checks the settings, and that the folder may be a node's.
func New(settings config.Settings, dataDir string) (*Node, error) {
	if !settings.Has(config.Bucket) {
		return nil, api.Errorf(api.Invalid, "a node needs a bucket, through which sandboxes and images move").
			WithHint("Set %s. See docs/kubernetes.md.", config.Bucket.Variable())
	}
	state, err := loadState(dataDir)
	if err != nil {
		return nil, err
	}
	n := &Node{dataDir: dataDir, state: state, started: make(chan struct{}), reports: newReports(), images: images{shared: map[string][]byte{}}}
	n.alive, n.end = context.WithCancel(context.Background())
	n.peers.Store(&peers{})
	n.Member, err = cluster.New(settings, state.ID)
	return n, err
}

// Connect waits for the database, and takes from the cluster what all nodes must have alike.
func (n *Node) Connect(ctx context.Context, listening net.Addr) error {
	if err := n.Member.Connect(ctx, listening); err != nil {
		return err
	}
	if err := errors.Join(n.state.save(), n.Reseal(ctx)); err != nil {
		return err
	}
	dir := filepath.Join(n.dataDir, "trust")
	ca, err := trust.Export(dir)
	if err == nil {
		ca, err = n.agreeOn(ctx, sharedCA, ca)
	}
	if err != nil {
		return err
	}
	seed, err := n.agreeOn(ctx, sharedSeed, []byte(rand.Text()+rand.Text()+rand.Text()))
	if err != nil {
		return err
	}
	return errors.Join(trust.Import(dir, ca), durable.WriteFile(filepath.Join(n.dataDir, "env.seed"), seed), n.lookAround(ctx))
}

// agreeOn returns the value that the first node has proposed.
func (n *Node) agreeOn(ctx context.Context, name string, proposed []byte) ([]byte, error) {
	err := n.Change(ctx, name, func(first []byte) ([]byte, error) {
		if first != nil {
			proposed = first
		}
		return proposed, nil
	})
	return proposed, err
}

// Attach gives the node its sandboxes, and returns them as the scheduler is to see them.
func (n *Node) Attach(sandboxes *sandbox.Manager, teams *team.Registry) schedule.Sandboxes {
	n.sandboxes = sandboxes
	n.FollowTeams(teams)
	n.homes = n.FollowHomes()
	n.Follow(cluster.SharedJoin, func(context.Context, string, []byte) error { n.newcomer.Store(true); return nil })
	n.Follow(sharedPrefix, n.followImage)
	n.Follow(secretPrefix, sandboxes.Secrets.Follow)
	sandboxes.Secrets.Join(func(ctx context.Context, name string, edit func([]byte) ([]byte, error)) error {
		return n.Change(ctx, secretPrefix+name, edit)
	})
	return struct {
		*sandbox.Manager
		schedule.Node
	}{sandboxes, n}
}

// Start joins the cluster.
func (n *Node) Start(ctx context.Context, schedules *schedule.Scheduler, control *e2b.Server) error {
	n.schedules, n.control = schedules, control
	err := n.CatchUp(ctx)
	if err == nil {
		n.sweepVolumes()
	}
	if close(n.started); err != nil {
		return err
	}
	cordon, err := findCordon(n.Name)
	if err != nil {
		return err
	}
	if cordon != nil {
		heed := func(ctx context.Context) error {
			err := cordon.read(ctx, &n.cordoned)
			return errors.Join(err, n.tellGuard(cordon.readAt))
		}
		n.attempt("asking Kubernetes about this node", heed) // before it offers to take sandboxes
		n.repeat("asking Kubernetes about this node", heed)
	}
	if err := errors.Join(n.renew(ctx), n.keepUp(ctx)); err != nil {
		return err
	}
	n.repeat("renewing the lease", n.renew)
	n.repeat("keeping up with the cluster", n.keepUp)
	n.repeat("sharing images", n.syncImages)
	n.repeat("draining", n.drainIfCordoned)
	n.workers.Go(n.keepReporting)
	return nil
}

// repeat logs a failure when it begins, and not each time that it recurs.
func (n *Node) repeat(what string, step func(context.Context) error) {
	n.workers.Go(func() {
		for failing := false; cluster.Sleep(n.alive, cluster.Tick); {
			if failing {
				failing = step(n.alive) != nil
			} else {
				failing = !n.attempt(what, step)
			}
		}
	})
}

func (n *Node) attempt(what string, step func(context.Context) error) (ok bool) {
	err := step(n.alive)
	if err != nil && n.alive.Err() == nil && !errors.Is(err, cluster.ErrOutage) {
		slog.Error(what, "error", err)
	}
	return err == nil
}

// Stop ends the node's work, before its sandboxes are let go of.
func (n *Node) Stop() {
	n.end()
	n.workers.Wait()
	n.Leave(context.Background())
}

// Self is the node's id.
func (n *Node) Self() string { return n.ID }

func (n *Node) isDraining() bool { return n.cordoned.Load() || n.stopping.Load() }

func (n *Node) isEmpty() bool {
	return n.creating.Load() == 0 && len(n.sandboxes.IDs())+len(n.homes.On(n.ID)) == 0
}

func (n *Node) standing() api.MemberState {
	switch {
	case !n.isDraining():
		return api.MemberReady
	case n.isEmpty():
		return api.MemberDrained
	}
	return api.MemberDraining
}

func (n *Node) renew(ctx context.Context) error {
	n.renewing.Lock()
	defer n.renewing.Unlock()
	state, load := n.standing(), n.load()
	load.Templates = n.templates()
	returned, err := n.Renew(ctx, state, load)
	if err != nil {
		return err
	}
	if returned {
		n.behind.Store(true)
	}
	return n.Judge(ctx)
}

func (n *Node) load() api.MemberLoad {
	memory := n.sandboxes.MemoryStatus()
	load := api.MemberLoad{Sandboxes: len(n.sandboxes.IDs()), MemoryBytes: memory.CapBytes}
	if memory.Waiting == 0 {
		load.FreeBytes = memory.CapBytes - memory.UsedBytes + n.sandboxes.PoolStatus().UsedBytes
	}
	return load
}

func (n *Node) templates() (keys []string) {
	add := func(team, name string) {
		if name != "" && len(keys) < maxTemplates {
			keys = append(keys, cluster.TemplateKey(team, name))
		}
	}
	for name := range n.sandboxes.Images.Names() {
		if !isTeams(name) {
			add("", imagestore.ShortName(name))
		}
	}
	n.control.TemplatesHere(add)
	return keys
}

// keepUp does what the cluster's changes ask of this node. A step that fails holds up no other.
func (n *Node) keepUp(ctx context.Context) error {
	errs := []error{n.CatchUp(ctx)}
	if n.behind.Swap(false) {
		if err := n.compareAll(ctx); err != nil {
			n.behind.Store(true)
			errs = append(errs, err)
		}
	}
	errs = append(errs, n.offerArchived(ctx), n.takeUnowned(ctx), n.lookAround(ctx))
	if n.arrived.Swap(false) {
		if err := n.Ask(ctx, n.schedules.TakeUp); err != nil {
			n.arrived.Store(true)
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// CheckAlone fails for a node's folder. A daemon that is not in the cluster would wake its sandboxes unfenced.
func CheckAlone(dataDir string) error {
	if _, err := os.Stat(filepath.Join(dataDir, stateFile)); err != nil {
		return nil
	}
	return api.Errorf(api.Conflict, "%s belongs to a node of a cluster, which is not running", dataDir).
		WithHint("Start it with `paddock serve --role node`, or set PADDOCK_HOME to another folder.")
}
