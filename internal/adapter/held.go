//go:build linux

package adapter

import (
	"sync"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/team"
)

const (
	// MaxHeld bounds what a call holds in memory of a guest's output or file.
	MaxHeld = 8 << 20
	// maxHeldByTeam bounds the same over all of a team's calls.
	maxHeldByTeam = 16 * MaxHeld
)

// holdings are the bytes that each team's calls hold.
type holdings struct {
	mu     sync.Mutex
	byTeam map[string]int
}

// Hold raises the call's claim on its team's memory to size, until it has been answered.
func (c *Call) Hold(size int) error {
	owner, more := team.From(c).Name, max(0, size-*c.held)
	c.holdings.mu.Lock()
	defer c.holdings.mu.Unlock()
	if c.holdings.byTeam[owner]+more > maxHeldByTeam {
		return api.Errorf(api.Exhausted, "the team's calls in progress hold more than %d MiB of output", maxHeldByTeam>>20).
			WithHint("Make fewer at once, or write the output to files and download those.")
	}
	c.holdings.byTeam[owner] += more
	*c.held += more
	return nil
}

func (c *Call) letGo() {
	if *c.held == 0 {
		return
	}
	c.holdings.mu.Lock()
	defer c.holdings.mu.Unlock()
	c.holdings.byTeam[team.From(c).Name] -= *c.held
}
