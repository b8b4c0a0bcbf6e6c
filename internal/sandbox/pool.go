//go:build linux

package sandbox

import (
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	// refillDelay keeps a refill out of the way of the create that called for it, and of its first command.
	refillDelay = 250 * time.Millisecond
	// maxRefillDelay is how long a stream of creates can put it off.
	maxRefillDelay = 2 * time.Second
	maxShapes      = 16
	poolLook       = 5 * time.Second
)

// pool keeps guests booted for the creates that are likely to come.
type pool struct {
	budget  int64
	keepFor time.Duration
	// changed and drain wake keepPool, which alone boots spares and ends unwanted ones.
	changed, drain chan struct{}

	mu           sync.Mutex
	shapes       []*shape // most recently used first
	unwanted     []*spare
	hits, misses int64
	// Refills are due at refillAt. The first create to put that off came at askedAt.
	askedAt, refillAt time.Time
}

// shape is a kind of sandbox that has been asked for.
type shape struct {
	key    string
	plan   record // with nothing of whoever asked
	usedAt time.Time
	// want is one, and one more for each create that found none ready.
	want  int
	ready []*spare
}

func newPool(budget int64, keepFor time.Duration) *pool {
	if keepFor == 0 {
		budget = 0
	}
	return &pool{budget: budget, keepFor: keepFor, changed: make(chan struct{}, 1), drain: make(chan struct{}, 1)}
}

// shapeOf keeps of a plan only what a guest is booted with. Shares and volumes
// rule it out: they are live, and someone's.
func shapeOf(plan record) (_ *shape, ok bool) {
	if len(plan.Shares)+len(plan.Volumes)+len(plan.Pinned) > 0 || plan.Memory {
		return nil, false
	}
	blank := record{State: api.Starting, Isolation: plan.Isolation, Image: plan.Image, Asked: plan.Asked}
	blank.Asked.TimeoutMS = 0
	if plan.hasCopy() {
		blank.Workspace = &api.Workspace{Base: plan.Workspace.Base}
	}
	key, err := json.Marshal(blank)
	return &shape{key: string(key), plan: blank}, err == nil
}

// take returns a spare for the plan, or nil, and notes that its shape is in use.
func (p *pool) take(plan record) *spare {
	if p.budget == 0 {
		return nil
	}
	s, ok := shapeOf(plan)
	if !ok {
		return nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.IndexFunc(p.shapes, func(known *shape) bool { return known.key == s.key }); i >= 0 {
		s = p.shapes[i]
		p.shapes = slices.Delete(p.shapes, i, i+1)
	}
	p.shapes, s.usedAt = slices.Insert(p.shapes, 0, s), time.Now()
	p.putOffRefill()
	for len(s.ready) > 0 {
		found := s.ready[0]
		if s.ready = s.ready[1:]; found.usable() {
			return found
		}
		p.unwanted, s.want = append(p.unwanted, found), s.want-1 // as if sweep had found it
	}
	s.want++
	p.misses++
	return nil
}

// putOffRefill needs mu.
func (p *pool) putOffRefill() {
	now := time.Now()
	if now.After(p.refillAt) {
		p.askedAt = now
	}
	if now.Sub(p.askedAt) < maxRefillDelay {
		p.refillAt = now.Add(refillDelay)
	}
	poke(p.changed)
}

// served counts a create that took a spare, by whether that worked.
func (p *pool) served(hit bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if hit {
		p.hits++
	} else {
		p.misses++
	}
}

// discard hands back a spare that was taken and not used.
func (p *pool) discard(s *spare) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unwanted = append(p.unwanted, s)
	poke(p.changed)
}

// sweep returns the spares that have died, expired or passed the budget. With all, it forgets every shape.
func (p *pool) sweep(all bool) (gone []*spare) {
	p.mu.Lock()
	defer p.mu.Unlock()
	gone, p.unwanted = p.unwanted, nil
	var kept []*shape
	left := p.budget
	for _, s := range p.shapes {
		if all || len(kept) == maxShapes || time.Since(s.usedAt) > p.keepFor {
			gone = append(gone, s.ready...)
			continue
		}
		kept = append(kept, s)
		s.ready = slices.DeleteFunc(s.ready, func(ready *spare) bool {
			if ready.cost <= left && ready.usable() {
				left -= ready.cost
				return false
			}
			gone, s.want = append(gone, ready), s.want-1
			return true
		})
	}
	p.shapes = kept
	return gone
}

// next returns a shape to boot a spare of now, or else how long to wait: zero for until something changes.
// A shape may push out those that were used before it, and no others.
func (p *pool) next() (*shape, time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.shapes) == 0 {
		return nil, 0
	}
	if wait := time.Until(p.refillAt); wait > 0 {
		return nil, wait
	}
	left := p.budget
	for _, s := range p.shapes {
		for _, ready := range s.ready {
			left -= ready.cost
		}
		if len(s.ready) < s.want && left >= bootBytes {
			return s, 0
		}
	}
	return nil, min(poolLook, p.keepFor)
}

// put adds a spare. With none, the shape is not tried again until it is next asked for.
func (p *pool) put(s *shape, booted *spare) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if booted == nil {
		s.want = len(s.ready)
		return
	}
	s.ready = append(s.ready, booted)
}

func (p *pool) status() api.PoolStatus {
	p.mu.Lock()
	defer p.mu.Unlock()
	status := api.PoolStatus{BudgetBytes: p.budget, Hits: p.hits, Misses: p.misses}
	for _, s := range p.shapes {
		for _, ready := range s.ready {
			status.Ready, status.UsedBytes = status.Ready+1, status.UsedBytes+ready.cost
		}
	}
	return status
}

// PoolStatus describes the pool.
func (m *Manager) PoolStatus() api.PoolStatus { return m.pool.status() }

// keepPool refills and empties the pool, one guest at a time, and leaves none when the manager closes.
func (m *Manager) keepPool() {
	p := m.pool
	defer func() { m.endSpares(p.sweep(true)) }()
	for m.open.Err() == nil {
		m.endSpares(p.sweep(false))
		s, wait := p.next()
		if s != nil {
			p.put(s, m.bootSpare(s.plan))
			continue
		}
		var look <-chan time.Time
		if wait > 0 {
			look = time.After(wait)
		}
		select {
		case <-m.open.Done():
		case <-p.changed:
		case <-look:
		case <-p.drain:
			m.endSpares(p.sweep(true))
		}
	}
}
