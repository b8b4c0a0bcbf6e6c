//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

const (
	largeStream    = 1_000_000_000
	smallStream    = largeStream / 10
	sampleInterval = 100 * time.Millisecond
	// flat is the most that ten times the data may raise the peak.
	flat = 1.25
)

func init() { register("stream", measureStream) }

// transfer moves that many bytes to or from a sandbox, and checks that all arrived.
type transfer func(p *paddock, id string, size int64) error

// measureStream takes the peak memory of the command line, the daemon and the sandbox together.
func measureStream(l *lab) ([]result, error) {
	p, err := l.newPaddock()
	if err != nil {
		return nil, err
	}
	var results []result
	for _, way := range []struct {
		name string
		move transfer
	}{{"stdout", throughStdout}, {"cp, in and out", throughCopy}} {
		r := result{name: "peak memory, 1 GB through " + way.name, unit: "MiB", peerName: "100 MB", maxRatio: flat}
		err := repeat(l.slowRounds(),
			func() error { return p.addPeak(&r.peer, way.move, smallStream) },
			func() error { return p.addPeak(&r.ours, way.move, largeStream) },
		)
		if err != nil {
			return results, err
		}
		results = append(results, r)
	}
	return results, nil
}

func (p *paddock) addPeak(peaks *samples, move transfer, size int64) error {
	id, err := p.createAndRun()
	if err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- move(p, id, size) }()
	for peak := 0.0; ; {
		peak = max(peak, footprintOf(p.home).held)
		select {
		case err := <-done:
			if err != nil {
				return err
			}
			*peaks = append(*peaks, peak)
			return p.client.Remove(p.ctx, id, true)
		case <-time.After(sampleInterval):
		}
	}
}

type byteCounter int64

func (c *byteCounter) Write(data []byte) (int, error) {
	*c += byteCounter(len(data))
	return len(data), nil
}

func throughStdout(p *paddock, id string, size int64) error {
	var arrived byteCounter
	cmd := p.cliCommand("exec", id, "--", "head", "-c", strconv.FormatInt(size, 10), "/dev/zero")
	cmd.Stdout = &arrived
	if _, err := output(cmd); err != nil {
		return err
	}
	return allArrived(int64(arrived), size)
}

func throughCopy(p *paddock, id string, size int64) error {
	path := filepath.Join(p.dir, "large")
	defer os.Remove(path)
	cp := func(from, to string) error { _, err := p.cli("cp", from, to); return err }
	err := repeat(1,
		func() error { return p.do("sh", "-c", `yes | head -c "$1" > "$0"`, path, strconv.FormatInt(size, 10)) },
		func() error { return cp(path, id+":/home/user/large") },
		func() error { return os.Remove(path) },
		func() error { return cp(id+":/home/user/large", path) },
	)
	if err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	return allArrived(info.Size(), size)
}

func allArrived(arrived, size int64) error {
	if arrived != size {
		return fmt.Errorf("%d of %d bytes arrived", arrived, size)
	}
	return nil
}
