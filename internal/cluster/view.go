package cluster

import (
	"hash/fnv"
	"io"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	// choices is how many nodes of a kind a placement compares, however many there are.
	choices = 4
	// placedBytes is counted against a node for each placement, until its next report shows the truth.
	placedBytes = 32 << 20
	leastRoom   = 128 << 20
	// templateWorth is the share of a node's memory that having the template makes up for.
	templateWorth = 0.5
)

// HasRoom reports whether a node should be given more.
func HasRoom(load api.MemberLoad) bool { return load.FreeBytes >= max(leastRoom, load.MemoryBytes/10) }

// TemplateKey is how a node's load names a template: a team's own, or with no team, one that all share.
func TemplateKey(team, name string) string { return team + "/" + name }

// View is the nodes at one moment. It is safe for concurrent use.
type View struct {
	byID       map[string]*candidate
	ready      []*candidate
	roomy      []*candidate
	byTemplate map[string][]*candidate // of the roomy
	serving    []*candidate
}

type candidate struct {
	api.Member
	placed atomic.Int64
}

// NewView indexes the nodes among members.
func NewView(members []api.Member) *View {
	v := &View{byID: map[string]*candidate{}, byTemplate: map[string][]*candidate{}}
	for _, m := range members {
		if m.Role != api.RoleNode {
			continue
		}
		c := &candidate{Member: m}
		if v.byID[m.ID] = c; m.State != api.MemberLost {
			v.serving = append(v.serving, c)
		}
		if m.State != api.MemberReady {
			continue
		}
		if v.ready = append(v.ready, c); HasRoom(m.Load) {
			v.roomy = append(v.roomy, c)
			for _, key := range m.Load.Templates {
				v.byTemplate[key] = append(v.byTemplate[key], c)
			}
		}
	}
	return v
}

// Node returns a node in any state, or nil.
func (v *View) Node(id string) *api.Member { return v.byID[id].member() }

func (c *candidate) member() *api.Member {
	if c == nil {
		return nil
	}
	return &c.Member
}

// Serving returns the nodes that are not lost.
func (v *View) Serving() (nodes []*api.Member) {
	for _, c := range v.serving {
		nodes = append(nodes, &c.Member)
	}
	return nodes
}

// Any returns a ready node if there is one, or else a draining one, or nil.
func (v *View) Any() *api.Member {
	from := v.readyOrServing()
	if len(from) == 0 {
		return nil
	}
	return &from[rand.IntN(len(from))].Member
}

func (v *View) readyOrServing() []*candidate {
	if len(v.ready) > 0 {
		return v.ready
	}
	return v.serving
}

// Home is Any, but gives every replica the same node for the same key. A change of the nodes moves few keys.
func (v *View) Home(key string) *api.Member {
	var best *candidate
	var highest uint64
	for _, c := range v.readyOrServing() {
		hash := fnv.New64a()
		_, _ = io.WriteString(hash, key+c.ID)
		if weight := rand.NewPCG(hash.Sum64(), 0).Uint64(); weight >= highest {
			best, highest = c, weight
		}
	}
	return best.member()
}

// Place chooses a node for a sandbox: one with room that has any of the templates, unless another has
// much more room. If none has room it still chooses, for a node can pause idle sandboxes. Nil means that none is ready.
func (v *View) Place(templates ...string) *api.Member {
	var best *candidate
	var highest float64
	compare := func(from []*candidate, bonus float64) {
		for i := range min(choices, len(from)) {
			c := from[i]
			if len(from) > choices {
				c = from[rand.IntN(len(from))]
			}
			load := c.Load
			load.FreeBytes -= c.placed.Load() * placedBytes
			score := float64(load.FreeBytes) / float64(max(load.MemoryBytes, 1))
			if HasRoom(load) {
				score += 1 + bonus
			}
			if best == nil || score > highest {
				best, highest = c, score
			}
		}
	}
	if at := slices.IndexFunc(templates, func(key string) bool { return v.byTemplate[key] != nil }); at >= 0 {
		compare(v.byTemplate[templates[at]], templateWorth)
	}
	if compare(v.roomy, 0); best == nil {
		compare(v.ready, 0)
	}
	if best != nil {
		best.placed.Add(1)
	}
	return best.member()
}
