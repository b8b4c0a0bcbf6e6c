//go:build linux

package e2e

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/netlog"
)

// soakMemorySlackKiB is for what a heap and the database's cache keep of a busy time.
const soakMemorySlackKiB = 48 << 10

// soakHoldings are holdings with names, which say what has leaked.
type soakHoldings struct {
	holdings
	memoryKiB int64
	// paths are those of files and cgroups, with their sizes.
	paths map[string]int64
}

func (s *soak) holdings() soakHoldings {
	s.e.tidy("prune") // whatever it fails to free is counted
	h := soakHoldings{holdings: holdingsOf(s.t, s.e, s.api), paths: map[string]int64{}}
	h.files, h.diskKiB, h.memoryKiB = 0, 0, daemonMemoryKiB(s.e, s.api, "RssAnon")
	_ = filepath.WalkDir(s.e.PaddockHome, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || s.isRecord(path) {
			return nil //nolint:nilerr // it has just gone
		}
		if s.isFreshUpload(path) {
			return fs.SkipDir
		}
		h.paths[path] = 0
		if info, err := entry.Info(); err == nil && !entry.IsDir() {
			h.paths[path] = info.Size()
		}
		return nil
	})
	installation := sha256.Sum256([]byte(s.e.PaddockHome))
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && strings.Contains(path, fmt.Sprintf("paddock-all-%x", installation[:6])) {
			h.paths[path] = 0
		}
		return nil
	})
	return h
}

// isRecord knows what is meant to outlive sandboxes.
func (s *soak) isRecord(path string) bool {
	return slices.ContainsFunc([]string{"paddock.db", "daemon.log", "audit", "reserve"}, func(name string) bool {
		return strings.HasPrefix(path, filepath.Join(s.e.PaddockHome, name))
	}) || path == netlog.Dir(s.e.PaddockHome)
}

// isFreshUpload knows a copy of a project that is kept for ten minutes, in case its client comes back.
func (s *soak) isFreshUpload(path string) bool {
	if filepath.Dir(path) != filepath.Join(s.e.PaddockHome, "bases", "ready") || filepath.Base(path) == s.workspace.Base {
		return false
	}
	info, err := os.Stat(path)
	return err == nil && time.Since(info.ModTime()) < 11*time.Minute
}

// baseline waits for the pool to give up its spares.
func (s *soak) baseline() (base soakHoldings) {
	WaitFor(s.t, "the daemon to be alone", func() bool {
		before := len(s.e.Processes())
		base = s.holdings()
		return before == 1 && base.processes == 1
	})
	if kept := s.e.Create(); len(s.leaks(s.holdings(), base)) == 0 {
		s.t.Fatal("the count does not notice a sandbox")
	} else {
		s.e.Must("rm", kept)
	}
	return base
}

func (s *soak) leaks(now, base soakHoldings) (leaks []string) {
	if !now.within(base.holdings) {
		leaks = append(leaks, fmt.Sprintf("from %+v\nto   %+v\nwith %v", base.holdings, now.holdings, s.e.Processes()))
	}
	if s.long && now.memoryKiB > base.memoryKiB+soakMemorySlackKiB {
		leaks = append(leaks, fmt.Sprintf("the daemon's memory went from %d to %d KiB", base.memoryKiB, now.memoryKiB))
	}
	for _, path := range slices.Sorted(maps.Keys(now.paths)) {
		if size, known := base.paths[path]; !known || now.paths[path] > size+4096 {
			leaks = append(leaks, path)
		}
	}
	return leaks
}

func (s *soak) awaitReturnTo(base soakHoldings) {
	var now soakHoldings
	var leaks []string
	eventually(patience, func() bool {
		// A call of a client that vanished may have made something since that client's last sweep.
		for _, sandbox := range s.e.Sandboxes() {
			if sandbox.Name != soakAnchor {
				s.e.tidy("rm", "--force", sandbox.ID)
			}
		}
		var snapshots []api.Snapshot
		s.e.Run("snapshot", "ls", "--json").JSON(&snapshots)
		for _, snapshot := range snapshots {
			s.e.tidy("snapshot", "rm", snapshot.Name)
		}
		now = s.holdings()
		leaks = s.leaks(now, base)
		return len(leaks) == 0
	})
	if len(leaks) > 0 {
		s.t.Errorf("left over:\n%s", strings.Join(leaks[:min(len(leaks), 40)], "\n"))
	}
	s.t.Logf("the daemon went from %d descriptors, %d goroutines and %d KiB, to %d, %d and %d KiB",
		base.descriptors, base.goroutines, base.memoryKiB, now.descriptors, now.goroutines, now.memoryKiB)
}
