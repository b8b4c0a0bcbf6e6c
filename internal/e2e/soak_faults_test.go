//go:build linux

package e2e

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// soakFault does one kind of harm. One that lasts calls linger, which lets some operations go by.
type soakFault func(random *rand.Rand, linger func())

func (s *soak) killDaemon(random *rand.Rand, linger func()) {
	restart := func() {
		s.kill("daemon", random, func(program string) bool { return program == "paddockd" })
		s.e.tidy("ls") // which may fail while the disk is full
	}
	if random.IntN(4) == 0 {
		s.fillDisk(random, func() { restart(); linger() })
	} else {
		restart()
	}
	WaitFor(s.t, "a new daemon", func() bool { return s.e.tidy("ls").Status == 0 })
}

// killSandboxProcess takes a kernel or a file server, which may be starting, saving or running.
func (s *soak) killSandboxProcess(random *rand.Rand, _ func()) {
	for range 1 + s.clients/10 {
		s.kill("sandbox process", random, func(program string) bool { return strings.HasPrefix(program, "paddock-") })
	}
}

// kill ends one of the processes that this soak started.
func (s *soak) kill(what string, random *rand.Rand, matches func(program string) bool) {
	choice := random.Int()
	found := s.e.Processes()
	maps.DeleteFunc(found, func(pid int, _ string) bool {
		program, _ := os.Readlink(fmt.Sprintf("/proc/%d/exe", pid))
		return !matches(filepath.Base(program))
	})
	if len(found) == 0 {
		return
	}
	pid := slices.Sorted(maps.Keys(found))[choice%len(found)]
	// The id may have passed to a stranger, so the process is pinned and then looked for again.
	process, _ := os.FindProcess(pid) // it cannot fail on Linux
	defer process.Release()           //nolint:errcheck // nor can this
	if s.e.Processes()[pid] != "" {
		s.tally.add("fault: kill "+what, process.Kill())
	}
}

// fillDisk leaves nothing or a little free, and also takes what comes free meanwhile.
func (s *soak) fillDisk(random *rand.Rand, linger func()) {
	if s.disk == "" {
		linger()
		return
	}
	spare := random.Int64N(2) * random.Int64N(16<<20)
	filler, err := os.CreateTemp(s.disk, "filler-")
	s.e.must(err)
	defer filler.Close()
	s.e.must(os.Remove(filler.Name()))
	var taken int64
	fill := func() {
		var disk unix.Statfs_t
		if unix.Statfs(s.disk, &disk) != nil {
			return
		}
		if free := int64(disk.Bavail)*disk.Bsize - spare; free > 0 {
			_ = unix.Fallocate(int(filler.Fd()), 0, taken, free) // it keeps what it got
			taken += free
		}
	}
	fill()
	s.tally.add("fault: fill the disk", nil)
	ctx, stop := context.WithCancel(s.t.Context())
	var filling sync.WaitGroup
	defer filling.Wait()
	defer stop()
	filling.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
			fill()
		}
	})
	linger()
}

// soakLine is a client's connections, which can all be dropped without a word.
type soakLine struct {
	dial func(context.Context) (net.Conn, error)

	mu    sync.Mutex
	conns []net.Conn
	isCut bool
}

func (l *soakLine) Dial(ctx context.Context) (net.Conn, error) {
	conn, err := l.dial(ctx)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conns = append(l.conns, conn); l.isCut {
		conn.Close()
	}
	return conn, nil
}

func (l *soakLine) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.isCut = true
	for _, conn := range l.conns {
		conn.Close()
	}
}
