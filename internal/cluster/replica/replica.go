//go:build linux

// Package replica is the stateless front of a cluster. It checks keys, chooses a
// node for each call, and passes the call on as it came. All that it knows is a cache.
package replica

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/cluster"
	"github.com/paddock-sandbox/paddock/internal/operator"
	"github.com/paddock-sandbox/paddock/internal/team"
)

const (
	dialTimeout = 5 * time.Second
	// idleTime is less than a node's, so that a node never closes a connection that is about to be used.
	idleTime = 90 * time.Second
)

// Replica routes calls.
type Replica struct {
	*cluster.Member
	Teams *team.Registry

	operators *operator.Keys
	volumes   *volumes
	view      atomic.Pointer[cluster.View]
	owners    owners
	searches  chan struct{} // has a place for each search that may run

	mu    sync.Mutex
	links map[string]*link // by node id
}

// link is the way to one node.
type link struct {
	address   string
	transport *http.Transport
	// standing ends when the node is lost, and with it the calls that wait for it.
	standing context.Context
	lose     context.CancelFunc
}

// Start joins the cluster with a member that is connected. Its background work ends with ctx, and left is then closed.
func Start(ctx context.Context, member *cluster.Member) (_ *Replica, left <-chan struct{}, err error) {
	r := &Replica{Member: member, searches: make(chan struct{}, searchesAtOnce), links: map[string]*link{}}
	if r.Teams, err = team.Open(ctx, member.Store, ""); err != nil {
		return nil, nil, err
	}
	member.FollowTeams(r.Teams)
	r.operators, r.volumes = operator.Shared(member), followVolumes(member)
	if err := r.refresh(ctx); err != nil {
		return nil, nil, err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		for cluster.Sleep(ctx, cluster.Tick) {
			if err := r.refresh(ctx); err != nil && !errors.Is(err, cluster.ErrOutage) {
				slog.Error("keeping up with the cluster", "error", err)
			}
		}
		member.Leave(ctx)
	}()
	return r, done, nil
}

// refresh keeps the last view through an outage.
func (r *Replica) refresh(ctx context.Context) error {
	if _, err := r.Renew(ctx, api.MemberReady, api.MemberLoad{}); err != nil {
		return err
	}
	judging := r.Judge(ctx)
	members, err := r.Members(ctx)
	if err != nil {
		return err
	}
	view := cluster.NewView(members)
	r.view.Store(view)
	r.mu.Lock()
	for id, l := range r.links {
		if node := view.Node(id); node == nil || node.State == api.MemberLost || node.Address != l.address {
			if node != nil && node.State == api.MemberLost {
				l.lose()
			}
			l.transport.CloseIdleConnections()
			delete(r.links, id)
		}
	}
	r.mu.Unlock()
	return errors.Join(judging, r.CatchUp(ctx))
}

// errUnreached means that a node was sent nothing.
var errUnreached = errors.New("no connection to the node")

func (r *Replica) linkTo(node *api.Member) *link {
	r.mu.Lock()
	defer r.mu.Unlock()
	if l := r.links[node.ID]; l != nil {
		return l
	}
	secure := r.TLS.Clone()
	secure.ServerName = cluster.ServerName(node.ID)
	dialer := &tls.Dialer{NetDialer: &net.Dialer{Timeout: dialTimeout}, Config: secure}
	l := &link{address: node.Address, transport: &http.Transport{
		DialTLSContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := dialer.DialContext(ctx, network, address)
			if err != nil {
				return nil, errors.Join(errUnreached, err)
			}
			return conn, nil
		},
		DisableCompression: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: idleTime,
	}}
	l.standing, l.lose = context.WithCancel(context.Background())
	r.links[node.ID] = l
	return l
}

// send makes one request of one node.
func (r *Replica) send(node *api.Member, request *http.Request) (*http.Response, error) {
	l := r.linkTo(node)
	ctx, cancel := context.WithCancel(request.Context())
	unwatch := context.AfterFunc(l.standing, cancel)
	context.AfterFunc(ctx, func() { unwatch() }) // the caller's context ends with its call
	request = request.Clone(ctx)
	request.URL.Scheme, request.URL.Host = "https", l.address
	return l.transport.RoundTrip(request)
}
