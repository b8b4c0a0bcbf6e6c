package cli

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	portCheckInterval = 500 * time.Millisecond
	// maxPortNotices spares the output of a test suite, which may open hundreds.
	maxPortNotices = 5
	// firstUserPort is the lowest that an ordinary user may listen on.
	firstUserPort = 1024
)

// announcePorts says how to reach each server that opens in the sandbox, until stop is called.
func (j *job) announcePorts(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() { j.watchPorts(ctx) })
	return func() { cancel(); watching.Wait() }
}

// watchPorts waits to see a port twice running, since one that closes at once is of no use to anyone.
func (j *job) watchPorts(ctx context.Context) {
	var before map[int]bool
	told := map[int]bool{}
	for began := time.Now(); len(told) < maxPortNotices; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(portCheckInterval+time.Since(began)/30, 4*portCheckInterval)):
		}
		ports, _ := j.client.Ports(ctx, j.sandbox.ID) // the sandbox may be paused, and the command reports all else
		open := map[int]bool{}
		for _, p := range ports {
			if open[p.Port] = true; before[p.Port] && !told[p.Port] && len(told) < maxPortNotices {
				told[p.Port] = true
				j.showNotice(portNotice(nameOrID(j.sandbox), p.Port))
			}
		}
		before = open
	}
}

func portNotice(ref string, port int) string {
	local, forward := port, fmt.Sprint(port)
	if port < firstUserPort {
		local += 8000
		forward = fmt.Sprintf("%d:%d", local, port)
	}
	return fmt.Sprintf("port %d is open in the sandbox; `paddock port %s %s` brings it to localhost:%d", port, ref, forward, local)
}
