//go:build linux

package main

import (
	"cmp"
	"flag"
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/api"
)

var (
	heldCount   = flag.Int("held", 500, "sandboxes that density holds in memory, at some 20 MiB each")
	pausedCount = flag.Int("paused", 100, "sandboxes that density holds paused")
)

func init() { register("density", measureDensity) }

func inParallel(count int, work func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(2 * runtime.NumCPU())
	for i := range count {
		group.Go(func() error { return work(i) })
	}
	return group.Wait()
}

// measureDensity really holds as many sandboxes as its rows say, each of which has run a
// command. It divides what they add to the whole installation, the daemon included.
func measureDensity(l *lab) ([]result, error) {
	p, err := l.newPaddock()
	if err != nil {
		return nil, err
	}
	empty := footprintOf(p.home).total()
	added := func(count int) samples { return samples{(footprintOf(p.home).total() - empty) / float64(count)} }
	start := func() (string, error) {
		id, err := p.createWith(api.CreateRequest{IdleMS: api.NeverIdle})
		if err != nil {
			return "", err
		}
		return id, p.runTrue(id)
	}
	err = inParallel(*pausedCount, func(int) error {
		id, err := start()
		return cmp.Or(err, p.pause(id))
	})
	if err != nil {
		return nil, err
	}
	time.Sleep(restTime)
	paused := result{name: fmt.Sprintf("each of %d paused", *pausedCount), unit: "KiB", ours: samples{1024 * added(*pausedCount)[0]}}
	if err := cmp.Or(p.removeAll(), inParallel(*heldCount, func(int) error { _, err := start(); return err })); err != nil {
		return nil, err
	}
	time.Sleep(settleTime)
	return []result{{name: fmt.Sprintf("each of %d idle in memory", *heldCount), unit: "MiB", ours: added(*heldCount), maxValue: 25}, paused}, nil
}

// restTime is a little longer than a daemon with nothing to do waits to give its memory back.
const restTime = 12 * time.Second
