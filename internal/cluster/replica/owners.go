//go:build linux

package replica

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/cluster"
	"github.com/paddock-sandbox/paddock/internal/e2b"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
)

const (
	maxOwners = 1 << 18
	// Anyone can cause a search, which asks every node. So few run at once.
	searchesAtOnce = 2
	nodesAtOnce    = 32
	searchTimeout  = 10 * time.Second
)

// owners remembers which node last served each sandbox. That node says so if it is wrong.
type owners struct {
	mu   sync.Mutex
	byID map[string]string
}

func (o *owners) note(id, node string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byID == nil || len(o.byID) >= maxOwners {
		o.byID = map[string]string{}
	}
	o.byID[id] = node
}

func (o *owners) of(id string) string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.byID[id]
}

func (o *owners) forget(id string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.byID, id)
}

// errLost is wrapped by the error for a sandbox whose node is lost. That is of the kind api.NotFound.
var errLost = errors.New("it is lost")

func notFound(id string) error { return api.Errorf(api.NotFound, "sandbox %.100q was not found", id) }

func lostWith(id string, node *api.Member) error {
	return api.Errorf(api.NotFound, "sandbox %s was not found: %w with node %s", id, errLost, node.Name).
		WithHint("It comes back only if that node does.")
}

// resolve returns the id of the sandbox that has ref as its name, or else ref. In an outage only ids work.
func (r *Replica) resolve(ctx context.Context, team, vendor, ref string) (string, error) {
	if r.owners.of(ref) != "" {
		return ref, nil
	}
	id, err := r.Named(ctx, e2b.NameMark(team, vendor, ref))
	if errors.Is(err, cluster.ErrOutage) && cluster.IsID(ref) {
		return ref, nil
	}
	return cmp.Or(id, ref), err
}

// ownerOf returns the node to try. It is nil if there is none for now.
func (r *Replica) ownerOf(ctx context.Context, id, team string) (*api.Member, error) {
	view := r.view.Load()
	if node := view.Node(r.owners.of(id)); node != nil && node.State != api.MemberLost {
		return node, nil
	}
	if !cluster.IsID(id) {
		return nil, notFound(id)
	}
	row, err := r.Placement(ctx, id)
	switch {
	case errors.Is(err, cluster.ErrOutage):
		if _, node := r.search(ctx, ownsQuestion(id)); node != nil {
			return node, nil
		}
		return nil, err
	case err != nil:
		return nil, err
	case row == nil || row.State == store.Killed || team != "" && team != row.Team:
		return nil, notFound(id)
	case row.Node == "":
		var t sandbox.Tenant
		_ = r.Secret.Unpack(id, row.Details, &t) // the node that takes it says what is wrong
		if len(t.Volumes) > 0 {
			return r.homeOfVolumes(ctx, t.Team)
		}
		return view.Place(templateKeys(t.Team, e2b.TemplateOf(t))...), nil
	}
	node := view.Node(row.Node)
	if node != nil && node.State == api.MemberLost {
		if row.State == api.Lost {
			return nil, lostWith(id, node)
		}
		return nil, nil // it has returned since the view was read
	}
	return node, nil
}

func ownsQuestion(id string) *http.Request {
	return &http.Request{Method: http.MethodGet, URL: &url.URL{Path: "/"}, Header: http.Header{
		cluster.HeaderPurpose: {cluster.PurposeOwns}, cluster.HeaderSandbox: {id},
	}}
}

// signerQuestion has the method and the query of the request, which are what is signed.
func signerQuestion(r *http.Request) *http.Request {
	return &http.Request{Method: r.Method, URL: &url.URL{Path: "/", RawQuery: r.URL.RawQuery}, Header: http.Header{
		cluster.HeaderPurpose: {cluster.PurposeSigner},
	}}
}

// askNode returns the sandbox that a node names in answer.
func (r *Replica) askNode(ctx context.Context, node *api.Member, question *http.Request) (id string, err error) {
	reply, err := r.send(node, question.WithContext(ctx))
	if err != nil {
		return "", errors.Join(errUnreached, err)
	}
	defer reply.Body.Close()
	return reply.Header.Get(cluster.HeaderSandbox), declined(reply)
}

// search asks the nodes until one names a sandbox.
func (r *Replica) search(ctx context.Context, question *http.Request) (id string, _ *api.Member) {
	type answer struct {
		id   string
		node *api.Member
	}
	var found atomic.Pointer[answer]
	_ = r.eachNode(ctx, func(ctx context.Context, node *api.Member) error {
		if id, _ := r.askNode(ctx, node, question); id != "" {
			found.Store(&answer{id, node})
			return context.Canceled // which ends the others
		}
		return nil
	})
	if a := found.Load(); a != nil {
		return a.id, a.node
	}
	return "", nil
}

// eachNode calls do for all nodes that are not lost, until one call fails.
func (r *Replica) eachNode(ctx context.Context, do func(context.Context, *api.Member) error) error {
	ctx, cancel := context.WithTimeout(ctx, searchTimeout)
	defer cancel()
	select {
	case r.searches <- struct{}{}:
		defer func() { <-r.searches }()
	case <-ctx.Done():
		return ctx.Err()
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(nodesAtOnce)
	for _, node := range r.view.Load().Serving() {
		group.Go(func() error { return do(ctx, node) })
	}
	return group.Wait()
}
