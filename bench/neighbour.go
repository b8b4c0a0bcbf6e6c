//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	sealed "github.com/paddock-sandbox/paddock/internal/lab"
)

const (
	floodedHost = "flooded.example.com"
	// floodLimit ends a flood whose benchmark has died.
	floodLimit = 2 * time.Minute
	// neighbourTurns is how often quiet and flood alternate.
	neighbourTurns = 3
	// neighbourGap spreads the commands over several periods of the flooder's CPU quota.
	neighbourGap = 30 * time.Millisecond
)

// floodScript starts each flood, which says its name on stderr once it has done a round.
const floodScript = `
import os, socket, subprocess, sys

def cpu(n):
    sum(range(1000000))
def memory(n):
    subprocess.run([sys.executable, "-c", "held = [b'x' * 2**24 for _ in range(64)]"], stderr=subprocess.DEVNULL)
def output(n):
    os.write(1, bytes(65536))
def files(n):
    with open(f"/tmp/flood-{n % 2000}", "wb") as file:
        file.write(bytes(16384))
held = [None] * 500
def connections(n):
    held[n % 500] = socket.create_connection((sys.argv[1], 80), 5)
    held[n % 500].sendall(f"GET / HTTP/1.1\r\nHost: {sys.argv[1]}\r\n\r\n".encode())
    held[n % 500].recv(1)
asker = socket.socket(type=socket.SOCK_DGRAM)
resolver = [line.split()[1] for line in open("/etc/resolv.conf") if line.startswith("nameserver")][0]
def dns(n):
    asker.sendto(b"\0\1\1\0\0\1" + bytes(6) + b"\x0a%010d\7example\3com\0\0\1\0\1" % n, (resolver, 53))

for flood in cpu, cpu, cpu, cpu, memory, output, files, connections, dns:
    if os.fork() == 0:
        said = False
        for n in range(10**9):
            try:
                flood(n)
            except OSError:
                continue
            if not said:
                said = os.write(2, flood.__name__.encode() + b"\n")
        os._exit(0)
os.wait()
`

var floods = []string{"cpu", "memory", "output", "files", "connections", "dns"}

func init() { register("neighbour", measureNeighbour) }

// measureNeighbour times commands in one sandbox while another floods all that it can, and while it does not.
func measureNeighbour(l *lab) (results []result, err error) {
	defer func() {
		if failure := recover(); failure != nil {
			err = fmt.Errorf("%v", failure)
		}
	}()
	network := sealed.New(labOwner{l})
	network.HTTP(floodedHost, http.HandlerFunc(serveSizes))
	p, err := l.newPaddockIn(network)
	if err != nil {
		return nil, err
	}
	flooder, flooderErr := p.createFlooder()
	victim, victimErr := p.createAndRun()
	if err := errors.Join(flooderErr, victimErr); err != nil {
		return nil, err
	}
	const work = "mkdir /tmp/w; cd /tmp/w; seq 20000 | split -l 500; sort x* | sha256sum; rm -r /tmp/w"
	quick := result{name: "true beside a flood", unit: "ms", peerName: "when quiet", maxRatio: 3}
	job := result{name: "a small job beside a flood", unit: "ms", peerName: "when quiet", maxRatio: 3}
	timeBoth := func(quickTimes, jobTimes *samples) error {
		rest := func() error { time.Sleep(neighbourGap); return nil }
		return repeat(max(1, l.rounds/neighbourTurns),
			rest, func() error { return quickTimes.timed(func() error { return p.runTrue(victim) }) },
			rest, func() error { return jobTimes.timed(func() error { return p.runScript(victim, work) }) })
	}
	err = repeat(neighbourTurns,
		func() error { return timeBoth(&quick.peer, &job.peer) },
		func() error {
			return p.whileFlooding(flooder, func() error { return timeBoth(&quick.ours, &job.ours) })
		})
	return whole(err, quick, job)
}

// createFlooder gives it half of the processors, and sees that all its limits are kept before it does anything.
func (p *paddock) createFlooder() (string, error) {
	limits := api.Limits{CPUs: float64(max(1, runtime.NumCPU()/2)), MemoryBytes: 256 << 20, DiskBytes: 256 << 20, Processes: 128}
	id, err := p.createWith(api.CreateRequest{Limits: limits, Network: api.Network{Allow: []string{floodedHost}}})
	if err != nil {
		return "", err
	}
	sandbox, err := p.client.Inspect(p.ctx, id)
	if err != nil {
		return "", err
	}
	if sandbox.Limits != limits {
		return "", fmt.Errorf("the flooder has the limits %+v", sandbox.Limits)
	}
	fmt.Fprintf(os.Stderr, "the flooder's limits are kept by %+v\n", sandbox.Enforcement)
	return id, nil
}

// whileFlooding measures once every flood is under way, and fails if they end before it does.
func (p *paddock) whileFlooding(id string, measure func() error) error {
	ctx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	var said floodNames
	var over atomic.Bool
	var flooding sync.WaitGroup
	var floodErr error
	flooding.Go(func() {
		defer over.Store(true)
		command := api.Command{Argv: api.Texts([]string{"python3", "-c", floodScript, floodedHost}), TimeoutMS: floodLimit.Milliseconds()}
		_, floodErr = p.client.Exec(ctx, id, command, client.Streams{Stderr: &said})
	})
	for !said.hasAll() && !over.Load() {
		time.Sleep(10 * time.Millisecond)
	}
	err := measure()
	endedEarly := over.Load()
	_, stopErr := p.client.Stop(p.ctx, id)
	cancel()
	if flooding.Wait(); endedEarly {
		return errors.Join(fmt.Errorf("the flood ended early, having said %q", &said.text), floodErr)
	}
	return errors.Join(err, stopErr)
}

// floodNames is what floodScript has said.
type floodNames struct {
	mu   sync.Mutex
	text strings.Builder
}

func (f *floodNames) Write(data []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.text.Write(data)
}

func (f *floodNames) hasAll() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return !slices.ContainsFunc(floods, func(name string) bool { return !strings.Contains(f.text.String(), name+"\n") })
}
