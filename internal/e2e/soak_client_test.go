//go:build linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
)

const (
	// soakNever is a time to vanish that no call lasts.
	soakNever = 2 * soakPatience
	soakLabel = "client"
	// soakMostBoxes is how many sandboxes a client has before it removes one.
	soakMostBoxes = 2
)

// soakClient makes one call at a time. It alone writes in its sandboxes, so it knows what they must hold.
type soakClient struct {
	*soak
	name   string
	random *rand.Rand
	serial int
	boxes  []*soakBox
	// snapshot is the client's only one, and snapshotFiles what it must hold.
	snapshot      string
	snapshotFiles soakFiles
	// inDoubt names the files that a call which failed may have replaced, or may yet.
	inDoubt map[string]bool
}

type soakBox struct {
	id    string
	files soakFiles
	// spent is set once a rollback has failed, which may yet discard any later write.
	spent bool
}

// soakCall is one operation of a client, with connections of its own.
type soakCall struct {
	*soakClient
	context.Context
	api *client.Client
}

func newSoakClient(s *soak, number int) *soakClient {
	random := rand.New(rand.NewPCG(uint64(s.seed), uint64(1+number)))
	return &soakClient{soak: s, name: fmt.Sprint("c", number), random: random, inDoubt: map[string]bool{}}
}

func (c *soakClient) newName() string {
	c.serial++
	return fmt.Sprintf("%s-%d", c.name, c.serial)
}

func (c *soakClient) anyBox() *soakBox { return c.boxes[c.random.IntN(len(c.boxes))] }

func (c *soakClient) step() {
	op := c.choose()
	vanishAfter := soakNever
	if c.random.IntN(10) == 0 {
		vanishAfter = time.Duration(c.random.Int64N(int64(time.Millisecond) << c.random.IntN(12)))
	}
	if api.IsKind(c.call(op.name, vanishAfter, op.do), api.Unavailable) {
		// Or else the operations would all be used up while no daemon runs.
		eventually(time.Second, func() bool { return c.e.daemonListens(c.t.Context()) })
	}
}

func (e *Env) daemonListens(ctx context.Context) bool {
	conn, err := e.dial(ctx)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

func (c *soakClient) choose() soakOp {
	switch {
	case len(c.boxes) == 0:
		return soakOps[0]
	case len(c.boxes) > soakMostBoxes || c.boxes[0].spent:
		return soakOp{name: "remove", do: soakCall.checkAndRemove}
	}
	for {
		if op := soakOps[c.random.IntN(len(soakOps))]; c.random.IntN(soakTopWeight) < op.weight {
			return op
		}
	}
}

// call fails the test if the operation hangs.
func (c *soakClient) call(name string, vanishAfter time.Duration, do func(soakCall) error) error {
	line := &soakLine{dial: c.e.dial}
	defer line.cut()
	own, err := client.New(client.WithHome(c.e.PaddockHome), client.WithDialer(line.Dial))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(c.t.Context())
	defer cancel()
	vanish := func() { line.cut(); cancel() }
	defer time.AfterFunc(vanishAfter, vanish).Stop()
	defer time.AfterFunc(soakPatience, func() { c.reportHang(c.name + " " + name); vanish() }).Stop()
	if err = do(soakCall{c, ctx, own}); err != nil && ctx.Err() != nil {
		err = errors.New("the client vanished")
	}
	c.tally.add(name, err)
	return err
}

// reportHang has the daemon write its goroutines to its log.
func (s *soak) reportHang(what string) {
	first := !s.t.Failed()
	s.t.Errorf("%s has hung", what)
	ctx, cancel := context.WithTimeout(s.t.Context(), exitGrace)
	defer cancel()
	if status, err := s.api.DaemonStatus(ctx); err == nil && first {
		_ = syscall.Kill(status.PID, syscall.SIGQUIT)
		eventually(exitGrace, func() bool { return s.e.Processes()[status.PID] == "" })
		log, _ := os.ReadFile(s.e.dirs().Log())
		_, stacks, _ := strings.Cut(string(log), "SIGQUIT")
		s.t.Logf("the daemon's goroutines:%s", stacks)
	}
}

// checkAndRemoveAll is for when the faults are over, and everything must work again.
func (c *soakClient) checkAndRemoveAll() {
	insist := func(name string, do func(soakCall) error) {
		var err error
		// A call of a client that has vanished may still be stopping or pausing the sandbox.
		if !c.t.Failed() && !eventually(patience, func() bool { err = c.call(name, soakNever, do); return err == nil || c.t.Failed() }) {
			c.t.Errorf("%s %s, after the faults: %v", c.name, name, err)
		}
	}
	if c.snapshot != "" {
		insist("last restore", soakCall.createFromSnapshot)
	}
	for _, box := range c.boxes {
		insist("last check", func(c soakCall) error {
			if _, err := c.api.Start(c, box.id); err != nil {
				return err
			}
			return c.check(box)
		})
	}
	c.boxes, c.snapshot = nil, ""
	insist("last sweep", soakCall.sweep)
}

// soakTally counts outcomes, to show what a soak really did.
type soakTally struct {
	mu     sync.Mutex
	counts map[string]int
}

var soakParticulars = regexp.MustCompile(`/\S*/|\b[a-z2-7]{12}\b|\S*\d\S*`)

func (y *soakTally) add(name string, err error) {
	outcome := "ok"
	if err != nil {
		firstLine, _, _ := strings.Cut(err.Error(), "\n")
		outcome = fmt.Sprintf("%.200s", soakParticulars.ReplaceAllString(firstLine, "_"))
	}
	y.mu.Lock()
	defer y.mu.Unlock()
	if y.counts == nil {
		y.counts = map[string]int{}
	}
	y.counts[name+": "+outcome]++
}

func (y *soakTally) report(t *testing.T) {
	y.mu.Lock()
	defer y.mu.Unlock()
	for _, outcome := range slices.Sorted(maps.Keys(y.counts)) {
		fmt.Fprintf(t.Output(), "%6d %s\n", y.counts[outcome], outcome)
	}
}
