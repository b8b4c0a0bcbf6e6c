// Package local is the backend of `paddock mcp`: the sandboxes of one client, on the user's own daemon.
package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/guest/stream"
	"github.com/paddock-sandbox/paddock/internal/mcp"
)

// What one client may hold.
const (
	maxSandboxes = 16
	maxSnapshots = 32
	maxPorts     = 32
)

// Backend knows only the sandboxes that it made or was given. The user's others may have wider rights.
type Backend struct {
	*client.Client
	// Make starts a sandbox as the user has set it up.
	Make func(context.Context) (*api.Sandbox, error)
	// Given is the id of the user's own sandbox, which is then the default one.
	Given string
	// Forward passes a listener's connections to a sandbox's port until ctx ends.
	Forward func(ctx context.Context, listener *net.TCPListener, id string, port int)

	// alive ends at Release.
	alive context.Context
	end   context.CancelFunc
	// making is held while sandboxes or snapshots are made, and is taken before mu.
	making sync.Mutex

	mu   sync.Mutex
	made []string
	// first is the default sandbox, unless one was given.
	first string
	// snapshots has the id of the sandbox that each was taken from.
	snapshots map[string]string
	ports     map[port]exposure
}

// New returns a backend with no sandboxes. Set its fields before use, and call Release at the end.
func New(ctx context.Context, daemon *client.Client) *Backend {
	b := &Backend{Client: daemon, snapshots: map[string]string{}, ports: map[port]exposure{}}
	b.alive, b.end = context.WithCancel(ctx)
	return b
}

type port struct {
	id     string
	number int
}

type exposure struct {
	listener *net.TCPListener
	stop     context.CancelFunc
}

func (b *Backend) ids() (all []string, usual string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.Given != "" {
		return append([]string{b.Given}, b.made...), b.Given
	}
	return slices.Clone(b.made), b.first
}

// Reach makes the default sandbox on its first use.
func (b *Backend) Reach(ctx context.Context, name string) (string, error) {
	all, usual := b.ids()
	switch {
	case slices.Contains(all, name):
		return name, nil
	case name != "":
		return "", mcp.NoSandbox(name)
	case usual != "":
		return usual, nil
	}
	return b.await(ctx, func() (string, error) {
		if _, usual := b.ids(); usual != "" {
			return usual, nil
		}
		return b.create(b.alive)
	})
}

// await lets a start go on when its caller leaves. A pull or a set-up may take longer than a client waits for any one call.
func (b *Backend) await(ctx context.Context, start func() (string, error)) (string, error) {
	var id string
	ended := make(chan error, 1)
	go func() {
		b.making.Lock()
		defer b.making.Unlock()
		err := ctx.Err()
		if err == nil {
			id, err = start()
		}
		ended <- err
	}()
	select {
	case err := <-ended:
		return id, err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// List also forgets those that the user has removed.
func (b *Backend) List(ctx context.Context) (found []api.Sandbox, _ error) {
	all, _ := b.ids()
	for _, id := range all {
		switch sandbox, err := b.Inspect(ctx, id); {
		case err == nil:
			found = append(found, *sandbox)
		case !api.IsKind(err, api.NotFound):
			return nil, err
		default:
			b.forget(ctx, id)
		}
	}
	return found, nil
}

// Create makes the default sandbox if there is none.
func (b *Backend) Create(ctx context.Context) (string, error) {
	return b.await(ctx, func() (string, error) { return b.create(b.alive) })
}

func (b *Backend) create(ctx context.Context) (string, error) {
	if err := b.checkRoom(ctx, 1); err != nil {
		return "", err
	}
	sandbox, err := b.Make(ctx)
	if err != nil {
		return "", err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.made = append(b.made, sandbox.ID); b.first == "" {
		b.first = sandbox.ID
	}
	return sandbox.ID, nil
}

func (b *Backend) checkRoom(ctx context.Context, more int) error {
	held, err := b.List(ctx)
	if err == nil && len(held)+more > maxSandboxes {
		return api.Errorf(api.Exhausted, "you have %d sandboxes, and may have %d", len(held), maxSandboxes).WithHint("Remove one first.")
	}
	return err
}

// Fork is not cancelled, since copies whose ids were never heard would be left behind.
func (b *Backend) Fork(ctx context.Context, id string, count int) ([]api.Sandbox, error) {
	b.making.Lock()
	defer b.making.Unlock()
	if err := b.checkRoom(ctx, count); err != nil {
		return nil, err
	}
	forks, err := b.Client.Fork(context.WithoutCancel(ctx), id, api.ForkRequest{Count: count})
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, fork := range forks {
		b.made = append(b.made, fork.ID)
	}
	return forks, err
}

// Remove discards unapplied work, which is the model's own.
func (b *Backend) Remove(ctx context.Context, id string) error {
	if id == b.Given {
		return mcp.NotYours(id)
	}
	if err := b.Client.Remove(ctx, id, true); err != nil && !api.IsKind(err, api.NotFound) {
		return err
	}
	b.forget(ctx, id)
	return nil
}

// forget lets go of a sandbox, with its ports and snapshots.
func (b *Backend) forget(ctx context.Context, id string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.made = slices.DeleteFunc(b.made, func(made string) bool { return made == id })
	if b.first == id {
		b.first = ""
	}
	for key, open := range b.ports {
		if key.id == id {
			open.stop()
			open.listener.Close()
			delete(b.ports, key)
		}
	}
	for name, from := range b.snapshots {
		if from == id {
			_ = b.RemoveSnapshot(context.WithoutCancel(ctx), name) // one that stays shows in `snapshot ls`
			delete(b.snapshots, name)
		}
	}
}

// Release forgets everything, and returns the sandboxes that were made, for the caller to keep or remove.
func (b *Backend) Release(ctx context.Context) ([]api.Sandbox, error) {
	b.end()
	b.making.Lock()
	defer b.making.Unlock()
	held, err := b.List(ctx)
	for _, sandbox := range held {
		b.forget(ctx, sandbox.ID)
	}
	return slices.DeleteFunc(held, func(sandbox api.Sandbox) bool { return sandbox.ID == b.Given }), err
}

// Snapshot keeps one until its sandbox is forgotten.
func (b *Backend) Snapshot(ctx context.Context, id string) (string, error) {
	b.making.Lock()
	defer b.making.Unlock()
	b.mu.Lock()
	full := len(b.snapshots) >= maxSnapshots
	b.mu.Unlock()
	if full {
		return "", api.Errorf(api.Exhausted, "you may have %d snapshots", maxSnapshots).WithHint("Removing a sandbox frees its own.")
	}
	name := "mcp-" + stream.NewID()
	if _, err := b.Client.Snapshot(context.WithoutCancel(ctx), id, api.SnapshotRequest{Name: name}); err != nil {
		return "", err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.snapshots[name] = id
	return name, nil
}

// Rollback implements mcp.Backend.
func (b *Backend) Rollback(ctx context.Context, id, snapshot string) error {
	b.mu.Lock()
	from := b.snapshots[snapshot]
	b.mu.Unlock()
	if from != id {
		return mcp.NoSnapshot(id, snapshot)
	}
	_, err := b.Client.Rollback(ctx, id, snapshot)
	return err
}

// Expose listens on any free port of loopback. A model that could choose one could pose as the user's own servers.
func (b *Backend) Expose(_ context.Context, id string, number int) (string, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	open, known := b.ports[port{id, number}]
	if !known {
		if len(b.ports) >= maxPorts {
			return "", api.Errorf(api.Exhausted, "you may expose %d ports", maxPorts).WithHint("Removing a sandbox frees its own.")
		}
		var err error
		if open.listener, err = net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}); err != nil {
			return "", err
		}
		forwarding, stop := context.WithCancel(b.alive)
		open.stop = stop
		go b.Forward(forwarding, open.listener, id, number)
		b.ports[port{id, number}] = open
	}
	return fmt.Sprintf("http://%s", open.listener.Addr()), nil
}

// Blocked implements mcp.Backend.
func (b *Backend) Blocked(ctx context.Context, id string, since time.Time) ([]api.NetBlocked, error) {
	summary, err := b.NetSummary(ctx, id, api.NetLogQuery{Since: since, Verdict: api.NetDeny})
	return summary.Blocked, err
}

// Diff implements mcp.Reviewer.
func (b *Backend) Diff(ctx context.Context, id string, paths []string, to io.Writer) error {
	var request api.ReviewRequest
	for _, name := range paths {
		name = path.Clean(name)
		if name == "." || name == api.WorkspaceDir {
			request.Paths = nil
			break
		}
		request.Paths = append(request.Paths, api.Text(strings.TrimPrefix(name, api.WorkspaceDir+"/")))
	}
	review, err := b.OpenReview(ctx, id, request)
	if err != nil {
		return err
	}
	patch, err := b.ReviewPatch(ctx, id, review.ID, client.PatchOptions{OmitBinary: true})
	_ = b.CloseReview(context.WithoutCancel(ctx), id, review.ID) // one that is left open expires
	if err != nil {
		return err
	}
	_, err = io.Copy(to, patch)
	if review.Truncated {
		fmt.Fprintln(to, "[There are more changes than can be listed.]")
	}
	return errors.Join(err, patch.Close())
}
