//go:build linux

package node

import (
	"context"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/cluster"
)

const (
	// peersAge spaces out the one read whose cost grows with the cluster. A join does not wait for it.
	peersAge      = 30 * time.Second
	lookupTimeout = 2 * time.Second
)

// peers is what a node knows of the others. It is replaced, never changed.
type peers struct {
	at        time.Time
	members   map[string]api.Member
	addresses map[netip.Addr]bool
}

func (n *Node) lookAround(ctx context.Context) error {
	if !n.newcomer.Swap(false) && time.Since(n.peers.Load().at) < peersAge {
		return nil
	}
	return n.readPeers(ctx)
}

func (n *Node) readPeers(ctx context.Context) error {
	members, err := cluster.Get(ctx, n.Member, func(ctx context.Context) ([]api.Member, error) { return n.Store.Members(ctx, false) })
	if err != nil {
		return err
	}
	next := &peers{at: time.Now(), members: map[string]api.Member{}, addresses: map[netip.Addr]bool{}}
	hosts := append(n.Store.Hosts(), os.Getenv(kubernetesHost))
	for _, m := range members {
		host, _, _ := net.SplitHostPort(m.Address)
		next.members[m.ID], hosts = m, append(hosts, host)
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	for _, host := range hosts {
		if host == "" || strings.HasPrefix(host, "/") {
			continue
		}
		addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host) // or else at the next reading
		for _, address := range addresses {
			next.addresses[address.Unmap()] = true
		}
	}
	n.peers.Store(next)
	return nil
}

// HasAddress matters where members have public addresses. Private ones are closed to teams anyway.
func (n *Node) HasAddress(address netip.Addr) bool { return n.peers.Load().addresses[address.Unmap()] }

// Lost reports whether a node has gone, as far as the database says.
func (n *Node) Lost(id string) bool {
	standing := func() bool {
		m, known := n.peers.Load().members[id]
		return known && m.State != api.MemberLost
	}
	return id != n.ID && !standing() && n.readPeers(n.alive) == nil && !standing()
}

// others returns a fresh view of the other nodes.
func (n *Node) others(ctx context.Context) (*cluster.View, error) {
	members, err := n.Members(ctx)
	for i, m := range members {
		if m.ID == n.ID {
			members[i].State = api.MemberDraining
		}
	}
	return cluster.NewView(members), err
}
