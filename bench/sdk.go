//go:build linux

package main

import (
	"fmt"
	"time"
)

const sdkBurst = 100

func init() {
	register("sdk", measureSDK)
	register("sdk-burst", measureSDKBurst)
	register("sdk-code", measureSDKCode)
}

func measureSDK(l *lab) ([]result, error) {
	s, err := l.newSDK("base")
	if err != nil {
		return nil, err
	}
	bare, err := l.newRunsc()
	if err != nil {
		return nil, err
	}
	if err := repeat(1, bare.runTrue, s.step("create", nil)); err != nil {
		return nil, err
	}
	create := result{name: "SDK create and a command, pool hit", unit: "ms", peerName: "bare runsc run", maxRatio: 1}
	before := s.poolHits()
	err = repeat(l.rounds,
		s.step("kill", nil), s.awaitPool,
		func() error { return create.peer.timed(bare.runTrue) },
		func() error { time.Sleep(quietTime); return nil },
		s.step("create", &create.ours),
	)
	if hits := s.poolHits() - before; err == nil && hits != int64(l.rounds) {
		err = fmt.Errorf("only %d of %d creates were hits", hits, l.rounds)
	}
	if err != nil {
		return nil, err
	}
	const small = "100 MB"
	took := result{name: "SDK upload and download of 1 GB", unit: "ms", peerName: small}
	memory := result{name: "daemon's peak memory after it", unit: "MiB", peerName: small, maxRatio: 1.2}
	err = repeat(1, s.step("copy 100", &took.peer), s.peak(&memory.peer), s.step("copy 1000", &took.ours), s.peak(&memory.ours))
	return whole(err, create, took, memory)
}

func (s *sdk) peak(into *samples) func() error {
	return func() error {
		daemon, err := s.client.DaemonStatus(s.ctx)
		if err == nil {
			*into = append(*into, procFields(daemon.PID, "status")["VmHWM"]/1024)
		}
		return err
	}
}

// measureSDKBurst fails unless every create succeeds.
func measureSDKBurst(l *lab) ([]result, error) {
	s, err := l.newSDK("base")
	if err != nil {
		return nil, err
	}
	r := result{name: fmt.Sprintf("SDK, all of %d creates at once", sdkBurst), unit: "ms", peerName: "the first create"}
	err = repeat(1, s.step("create", &r.peer), s.step(fmt.Sprint("burst ", sdkBurst), &r.ours))
	return whole(err, r)
}

func measureSDKCode(l *lab) ([]result, error) {
	s, err := l.newSDK("code-interpreter-v1")
	if err != nil {
		return nil, err
	}
	code := result{name: `SDK runCode("1+1"), warm`, unit: "ms", peerName: "a plain command", maxRatio: 2}
	if err := repeat(1, s.step("interpreter", nil)); err != nil {
		return nil, err
	}
	return whole(repeat(l.rounds, s.step("command", &code.peer), s.step("code", &code.ours)), code)
}
