//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	burstSize = 20
	// quietTime lets what a step has set off in the background end before the next is timed.
	quietTime = 50 * time.Millisecond
	poolOn    = "PADDOCK_POOL_MEMORY=256M"
)

func init() {
	register("pool", measurePool)
	register("burst", measureBurst)
}

// newRunc returns what runs `true` in a container of runc's default spec, with no terminal.
func (l *lab) newRunc() (runTrue func() error, err error) {
	bundle := filepath.Join(l.dir, "runc")
	const script = `mkdir -p "$0/rootfs/bin" && cd "$0"
		cp "$(command -v busybox)" rootfs/bin/true
		if [ "$(id -u)" = 0 ]; then runc spec; else runc spec --rootless; fi`
	if err := l.do("sh", "-ec", script, bundle); err != nil {
		return nil, fmt.Errorf("the peer needs runc and busybox-static: %w", err)
	}
	path := filepath.Join(bundle, "config.json")
	var spec map[string]any
	data, err := os.ReadFile(path)
	if err := errors.Join(err, json.Unmarshal(data, &spec)); err != nil {
		return nil, err
	}
	process, _ := spec["process"].(map[string]any)
	process["args"], process["terminal"] = []string{"/bin/true"}, false
	data, err = json.Marshal(spec)
	runTrue = func() error {
		return l.do("runc", "--root", filepath.Join(bundle, "state"), "run", "--bundle", bundle, filepath.Base(l.dir))
	}
	return runTrue, errors.Join(err, os.WriteFile(path, data, 0o644), runTrue())
}

func (l *lab) await(what string, condition func() (bool, error)) error {
	for began := time.Now(); time.Since(began) < time.Minute; time.Sleep(quietTime) {
		if met, err := condition(); met || err != nil {
			return err
		}
	}
	return fmt.Errorf("gave up waiting for %s", what)
}

// awaitPool waits until the pool has a guest ready, and is booting no other.
func (p *paddock) awaitPool() error {
	last, since := 0, time.Now()
	return p.await("the pool", func() (bool, error) {
		status, err := p.client.DaemonStatus(p.ctx)
		if err != nil {
			return false, err
		}
		// Memory that is not the ready guests' own is that of one being booted.
		if status.Pool.Ready != last || status.Memory.UsedBytes > 2*status.Pool.UsedBytes {
			last, since = status.Pool.Ready, time.Now()
		}
		return last > 0 && time.Since(since) > time.Duration(min(last*last, 10))*quietTime, nil
	})
}

func (p *paddock) poolHits() int64 {
	status, err := p.client.DaemonStatus(p.ctx)
	if err != nil {
		return 0 // the next call fails too
	}
	return status.Pool.Hits
}

func measurePool(l *lab) ([]result, error) {
	p, err := l.newPaddock(poolOn)
	if err != nil {
		return nil, err
	}
	runc, err := l.newRunc()
	if err != nil {
		return nil, err
	}
	id, err := p.createAndRun() // this shape is now in use
	if err != nil {
		return nil, err
	}
	r := result{name: "create, pool hit", unit: "ms", peerName: "runc run", maxRatio: 1}
	before := p.poolHits()
	err = repeat(l.rounds,
		func() error { return p.client.Remove(l.ctx, id, true) },
		p.awaitPool,
		func() error { return r.peer.timed(runc) },
		func() error { time.Sleep(quietTime); return nil },
		func() error { return r.ours.timed(func() (err error) { id, err = p.createAndRun(); return err }) },
	)
	if hits := p.poolHits() - before; err == nil && hits != int64(l.rounds) {
		err = fmt.Errorf("only %d of %d creates were hits", hits, l.rounds)
	}
	return whole(err, r)
}

// together starts burstSize calls at once, and adds how long each takes.
func (s *samples) together(work func(i int) error) error {
	each := make([]samples, burstSize)
	var group errgroup.Group
	for i := range each {
		group.Go(func() error { return each[i].timed(func() error { return work(i) }) })
	}
	err := group.Wait()
	for _, one := range each {
		*s = append(*s, one...)
	}
	return err
}

// measureBurst has the pool at its defaults, after one burst that it could learn from.
func measureBurst(l *lab) ([]result, error) {
	p, bare, err := l.newPair(poolOn)
	if err != nil {
		return nil, err
	}
	create := func(int) error { _, err := p.createAndRun(); return err }
	if err := new(samples).together(create); err != nil {
		return nil, err
	}
	r := result{unit: "ms", peerName: "as many of runsc run"}
	before := p.poolHits()
	err = repeat(max(1, l.slowRounds()/2),
		p.removeAll, p.awaitPool,
		func() error { return r.peer.together(func(int) error { return bare.runTrue() }) },
		func() error { return r.ours.together(create) },
	)
	r.name = fmt.Sprintf("create, %d at once (%d hits)", burstSize, p.poolHits()-before)
	return whole(err, r)
}
