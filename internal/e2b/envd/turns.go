//go:build linux

package envd

import (
	"context"
	"sync"
)

// turnsAtOnce is how many calls of one costly kind a sandbox may have under way.
const turnsAtOnce = 4

// The kinds of call that make the daemon hold megabytes.
const (
	largeRequest = "request"
	largeAnswer  = "answer"
)

// turns queues costly calls by key, so that one sandbox neither fills the daemon's memory nor delays another.
type turns struct {
	mu     sync.Mutex
	queues map[string]*queue
}

type queue struct {
	taken chan struct{}
	users int // waiting or under way
}

func (t *turns) take(ctx context.Context, key string) (giveBack func(), err error) {
	q := t.count(key, 1)
	select {
	case q.taken <- struct{}{}:
		return func() { <-q.taken; t.count(key, -1) }, nil
	case <-ctx.Done():
		t.count(key, -1)
		return nil, ctx.Err()
	}
}

func (t *turns) count(key string, change int) *queue {
	t.mu.Lock()
	defer t.mu.Unlock()
	q := t.queues[key]
	if q == nil {
		q = &queue{taken: make(chan struct{}, turnsAtOnce)}
		t.queues[key] = q
	}
	if q.users += change; q.users == 0 {
		delete(t.queues, key)
	}
	return q
}

// awaitTurn takes a turn, which the call keeps until endTurns.
func (c *call) awaitTurn(kind string) error {
	giveBack, err := c.turns.take(c.ctx, c.access.ID+" "+kind)
	if err == nil {
		c.heldTurns = append(c.heldTurns, giveBack)
	}
	return err
}

func (c *call) endTurns() {
	for _, giveBack := range c.heldTurns {
		giveBack()
	}
	c.heldTurns = nil
}
