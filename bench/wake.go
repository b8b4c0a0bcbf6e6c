//go:build linux

package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// holdGiB leaves a process that has filled 1 GiB with bytes that are not zero.
const holdGiB = `python3 -c "
import os, time
held = os.urandom(1 << 20) * 1024
open('/tmp/held', 'w')
time.sleep(1e6)" >/dev/null 2>&1 &
until [ -e /tmp/held ]; do kill -0 $!; sleep .1; done`

func init() {
	register("thaw", measureThaw)
	register("wake", measureWake)
	register("fork", measureFork)
	register("pause", measurePause)
}

// measureThaw lets both sandboxes rest for as long before each command.
func measureThaw(l *lab) ([]result, error) {
	p, err := l.newPaddock()
	if err != nil {
		return nil, err
	}
	running, err := p.createWith(api.CreateRequest{IdleMS: api.NeverIdle})
	if err != nil {
		return nil, err
	}
	frozen, err := p.createWith(api.CreateRequest{IdleMS: 800})
	if err != nil {
		return nil, err
	}
	r := result{name: "wake from frozen", unit: "ms", peerName: "running sandbox", maxRatio: 1.2}
	for rounds := 0; len(r.ours) < l.rounds && err == nil; rounds++ {
		if rounds > 3*l.rounds {
			return nil, fmt.Errorf("the sandbox was seen frozen in only %d of %d rounds", len(r.ours), rounds)
		}
		var state api.State
		err = p.await("a freeze", func() (bool, error) {
			sandbox, err := p.client.Inspect(l.ctx, frozen)
			if err == nil {
				state = sandbox.State
			}
			return state != api.Running, err
		})
		if err != nil || state != api.Frozen {
			err = cmp.Or(err, p.runTrue(frozen))
			continue
		}
		err = r.ours.timed(func() error { return p.runTrue(frozen) })
		time.Sleep(quietTime)
		err = cmp.Or(err, r.peer.timed(func() error { return p.runTrue(running) }))
	}
	return whole(err, r)
}

// checkpoint saves an idle sandbox, and returns the folder.
func (r *runsc) checkpoint() (string, error) {
	id, err := r.startIdle()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(r.home, "saved")
	return dir, cmp.Or(os.Mkdir(dir, 0o700), r.call("checkpoint", "--image-path", dir, id))
}

// timeRestore adds the time of one restore, in which the peer runs no command.
func (r *runsc) timeRestore(times *samples, saved string) error {
	id := r.nextID()
	err := times.timed(func() error {
		return r.call("restore", "--detach", "--image-path", saved, "--bundle", filepath.Join(r.home, "sleep"), id)
	})
	return cmp.Or(err, r.call("delete", "--force", id))
}

func (p *paddock) pause(id string) error {
	_, err := p.client.Pause(p.ctx, id)
	return err
}

func (p *paddock) shell(id, script string) error {
	_, err := p.cli("exec", id, "--", "sh", "-ec", script)
	return err
}

// measureWake wakes from saves that are still in the host's cache, as the peer's is.
func measureWake(l *lab) ([]result, error) {
	p, bare, err := l.newPair()
	if err != nil {
		return nil, err
	}
	saved, err := bare.checkpoint()
	if err != nil {
		return nil, err
	}
	id, err := p.createAndRun()
	if err != nil {
		return nil, err
	}
	idle := result{name: "wake from paused, idle", unit: "ms", peerName: "bare runsc restore", maxRatio: 2.5}
	full := result{name: "the same, 1 GiB in use", unit: "ms", peerName: "the idle wake", maxRatio: 3}
	pause := func() error { return p.pause(id) }
	err = repeat(l.rounds, pause,
		func() error { return idle.ours.timed(func() error { return p.runTrue(id) }) },
		func() error { return bare.timeRestore(&idle.peer, saved) },
	)
	if err == nil {
		err = p.shell(id, holdGiB)
	}
	if err == nil {
		err = repeat(l.slowRounds(), pause, func() error { return full.ours.timed(func() error { return p.runTrue(id) }) })
	}
	full.peer = idle.ours
	return whole(err, idle, full)
}

// measureFork ends when every copy has run a command.
func measureFork(l *lab) ([]result, error) {
	p, bare, err := l.newPair()
	if err != nil {
		return nil, err
	}
	saved, err := bare.checkpoint()
	if err != nil {
		return nil, err
	}
	r := result{name: "fork to 100, divided by 100", unit: "ms", peerName: "bare runsc restore", maxRatio: 1.5}
	var id string
	err = repeat(max(1, l.slowRounds()/2),
		func() error { return repeat(5, func() error { return bare.timeRestore(&r.peer, saved) }) },
		func() (err error) { id, err = p.createAndRun(); return err },
		func() error {
			return r.ours.timed(func() error {
				forks, err := p.client.Fork(l.ctx, id, api.ForkRequest{Count: api.MaxForks})
				return cmp.Or(err, inParallel(len(forks), func(i int) error { return p.runTrue(forks[i].ID) }))
			})
		},
		p.removeAll,
	)
	for i := range r.ours {
		r.ours[i] /= api.MaxForks
	}
	return whole(err, r)
}

// measurePause has the sandbox write its files itself, so that they are in its own layer.
func measurePause(l *lab) ([]result, error) {
	p, err := l.newPaddock()
	if err != nil {
		return nil, err
	}
	idle, err := p.createAndRun()
	if err != nil {
		return nil, err
	}
	full, err := p.createAndRun()
	if err == nil {
		err = cmp.Or(p.shell(full, "cd /workspace; yes | head -c 1000000000 | split -b 1000000 -a 3"), p.pause(full))
	}
	if err != nil {
		return nil, err
	}
	syscall.Sync()
	r := result{name: "pause again, 1 GB in 1,000 files", unit: "ms", peerName: "the idle pause", maxRatio: 2}
	err = repeat(max(1, l.rounds/2),
		func() error { return p.shell(full, "echo changed >>/workspace/xaaa") },
		func() error { return r.ours.timed(func() error { return p.pause(full) }) },
		func() error { return p.runTrue(idle) },
		func() error { return r.peer.timed(func() error { return p.pause(idle) }) },
	)
	return whole(err, r)
}
