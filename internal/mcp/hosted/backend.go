//go:build linux

package hosted

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/e2b"
	"github.com/paddock-sandbox/paddock/internal/edge"
	"github.com/paddock-sandbox/paddock/internal/guest/stream"
	"github.com/paddock-sandbox/paddock/internal/mcp"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	// scopeLabel marks the sandboxes that were made with one key and one URL.
	scopeLabel = "paddock.mcp"
	// snapshotPrefix marks the snapshots that end with their sandboxes.
	snapshotPrefix = "paddock.mcp."
	term           = 24 * time.Hour
	// renewalStep spares most calls a write to the store.
	renewalStep = 5 * time.Minute
)

// backend serves one request.
type backend struct {
	guests
	control *e2b.Server
	front   *edge.Server
	terms   e2b.Terms
	// given is the id of the team's sandbox that the URL names, if it does.
	given string
}

func (b *backend) admits(t sandbox.Tenant) bool {
	return t.Ready && (t.ID == b.given || t.Labels[scopeLabel] == b.terms.Labels[scopeLabel])
}

// Reach renews the life of the model's own sandboxes. That of a given one is its owner's business.
func (b *backend) Reach(ctx context.Context, name string) (string, error) {
	if name = cmp.Or(name, b.given); name == "" {
		return "", api.Errorf(api.Invalid, "this server has no default sandbox").WithHint("Give the id that create_sandbox returned.")
	}
	t, _, err := b.control.Find(ctx, name)
	if err != nil || !b.admits(t) {
		return "", mcp.NoSandbox(name)
	}
	audit.Subject(ctx, t.ID)
	if t.ID != b.given && (t.Suspended() || time.Until(t.Tenancy.Lease.Until) < term-renewalStep) {
		_, err = b.manager.Resume(ctx, t.ID, term, false)
	}
	return t.ID, err
}

func (b *backend) List(ctx context.Context) (found []api.Sandbox, _ error) {
	own, err := b.control.Labelled(ctx, scopeLabel, b.terms.Labels[scopeLabel])
	for _, t := range own {
		found = append(found, t.Sandbox)
	}
	if err != nil || b.given == "" {
		return found, err
	}
	given, err := b.control.Describe(ctx, b.given)
	return append(found, given), err
}

func (b *backend) Create(ctx context.Context) (string, error) {
	if err := b.control.DropOrphans(ctx, snapshotPrefix); err != nil {
		return "", err
	}
	return b.control.CreateOn(ctx, b.terms)
}

func (b *backend) Remove(ctx context.Context, id string) error {
	if id == b.given {
		return mcp.NotYours(id)
	}
	if err := b.manager.Remove(ctx, id, true); err != nil {
		return err
	}
	return b.control.DropOrphans(ctx, snapshotPrefix)
}

func (b *backend) Fork(ctx context.Context, id string, count int) ([]api.Sandbox, error) {
	return b.control.ForkOn(ctx, id, count, b.terms)
}

func (b *backend) Snapshot(ctx context.Context, id string) (string, error) {
	if err := b.control.DropOrphans(ctx, snapshotPrefix); err != nil {
		return "", err
	}
	name := snapshotPrefix + stream.NewID()
	return name, b.control.SnapshotAs(ctx, id, name)
}

func (b *backend) Rollback(ctx context.Context, id, snapshot string) error {
	stored, found, err := b.control.SnapshotOf(ctx, id, snapshot)
	if !found || !strings.HasPrefix(snapshot, snapshotPrefix) {
		return mcp.NoSnapshot(id, snapshot)
	} else if err != nil {
		return err
	}
	// A rollback starts the sandbox, so it must first be one that a call may wake.
	_, release, err := b.manager.RunningAgent(ctx, id)
	if err != nil {
		return err
	}
	release()
	_, err = b.manager.Rollback(ctx, id, api.RollbackRequest{Snapshot: stored})
	return err
}

func (b *backend) Expose(ctx context.Context, id string, port int) (string, error) {
	if port == edge.EnvdPort || port == edge.InterpreterPort {
		return "", api.Errorf(api.Invalid, "port %d is Paddock's own", port).WithHint("Have the server listen on another.")
	}
	_, access, err := b.control.Find(ctx, id)
	if access.TrafficToken != "" {
		return b.front.PortURL(id, port) + "\nRequests to it need the sandbox's traffic access token, which its owner has.", err
	}
	return b.front.PortURL(id, port), err
}
