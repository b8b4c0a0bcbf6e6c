//go:build linux

package main

import "time"

const settleTime = 2 * time.Second

func init() { register("idle", measureIdle) }

// measureIdle adds sandboxes one at a time, and takes what each adds to the
// whole installation, the daemon included.
func measureIdle(l *lab) ([]result, error) {
	p, bare, err := l.newPair()
	if err != nil {
		return nil, err
	}
	var ours, theirs samples
	err = repeat(2+2*l.slowRounds(),
		func() error { _, err := p.createAndRun(); return err },
		func() error { _, err := bare.startIdle(); return err },
		func() error {
			time.Sleep(settleTime)
			ours, theirs = append(ours, footprintOf(p.home).total()), append(theirs, footprintOf(bare.home).total())
			return nil
		},
	)
	return whole(err, result{
		name: "one more idle sandbox", unit: "MiB", ours: increases(ours),
		peerName: "bare runsc", peer: increases(theirs), maxValue: 30,
	})
}

func increases(totals samples) (steps samples) {
	for i := 1; i < len(totals); i++ {
		steps = append(steps, totals[i]-totals[i-1])
	}
	return steps
}
