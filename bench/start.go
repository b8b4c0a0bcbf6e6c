//go:build linux

package main

func init() {
	register("create", measureCreate)
	register("exec", measureExec)
}

func measureCreate(l *lab) ([]result, error) {
	p, bare, err := l.newPair()
	if err != nil {
		return nil, err
	}
	r := result{name: "create, pool empty", unit: "ms", peerName: "bare runsc run", maxRatio: 2}
	var id string
	err = repeat(l.rounds,
		func() error { return r.ours.timed(func() (err error) { id, err = p.createAndRun(); return err }) },
		func() error { return p.client.Remove(l.ctx, id, true) },
		func() error { return r.peer.timed(bare.runTrue) },
	)
	return whole(err, r)
}

func measureExec(l *lab) ([]result, error) {
	p, bare, err := l.newPair()
	if err != nil {
		return nil, err
	}
	id, err := p.createAndRun()
	if err != nil {
		return nil, err
	}
	bareID, err := bare.startIdle()
	if err != nil {
		return nil, err
	}
	r := result{name: "true in a running sandbox", unit: "ms", peerName: "runsc exec", maxRatio: 0.7}
	err = repeat(l.rounds,
		func() error { return r.ours.timed(func() error { return p.runTrue(id) }) },
		func() error { return r.peer.timed(func() error { return bare.call("exec", bareID, "/bin/true") }) },
	)
	return whole(err, r)
}

// newPair returns Paddock and bare runsc, each of which has run once.
func (l *lab) newPair(settings ...string) (*paddock, *runsc, error) {
	p, err := l.newPaddock(settings...)
	if err != nil {
		return nil, nil, err
	}
	bare, err := l.newRunsc()
	if err != nil {
		return nil, nil, err
	}
	return p, bare, bare.runTrue()
}
