//go:build linux

package fuse

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/disk"
	"github.com/paddock-sandbox/paddock/internal/driver/diskserver"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

// openTrees serves the folders top over base, and share, of dir.
func openTrees(t *testing.T, dir string) []*diskserver.Tree {
	own, err := os.Open("/proc/self/fd")
	must(t, err)
	top, err := os.Open(dir + "/top")
	must(t, err)
	t.Cleanup(func() { must(t, own.Close(), top.Close()) })
	quota := disk.NewQuota(16<<20, int(top.Fd()), func(bool) {})
	sources := []layer.Source{{Path: dir + "/top", Owner: api.DefaultUID}, {Path: dir + "/base", Plain: true}}
	root, err := disk.OpenUnion(disk.UnionConfig{Sources: sources}, quota, disk.OwnFDs(own.Fd()))
	must(t, err)
	share, err := disk.OpenShare(dir+"/share", api.Share{Writable: true}, quota, disk.OwnFDs(own.Fd()))
	must(t, err)
	return []*diskserver.Tree{{Root: root, Quota: quota}, {Root: share, Quota: quota}}
}

// hostileRequest is mostly well formed, so that it gets deep, but keeps none of a kernel's promises.
func hostileRequest(random *rand.Rand, s *Server, ops []uint32) []byte {
	pick := func(values ...uint64) uint64 { return values[random.IntN(len(values))] }
	ids := append(slices.Sorted(maps.Keys(s.inodes)), 0)
	names := []string{"a", "b", "c", "a", "b", "c", "out", "canary", "..", ".", "", "../canary", "0", "user.x"}
	op := ops[random.IntN(len(ops))]
	var m reply
	m.u32(0, op)
	m.u64(1, pick(ids...), 0, 0)
	mode := uint32(pick(unix.S_IFREG, unix.S_IFDIR, unix.S_IFLNK, unix.S_IFIFO, unix.S_IFCHR, 0)) | 0o755
	switch op {
	case opLookup, opUnlink, opRmdir, opSymlink, opRemovexattr:
	case opMknod:
		m.u32(mode, 0, 0, 0)
	case opCreate:
		m.u32(0, mode, 0, 0)
	case opMkdir, opSetxattr, opGetxattr:
		m.u32(mode, 0)
	case opLink, opRename:
		m.u64(pick(ids...))
	case opRename2:
		m.u64(pick(ids...), pick(0, 1, 2, 4))
	default:
		for range random.IntN(12) {
			m.u64(pick(0, 0, 1, 100, 4096, s.lastID, 1<<63, 1<<64-1))
		}
	}
	for range 2 {
		m = append(append(m, names[random.IntN(len(names))]...), 0)
	}
	if random.IntN(20) == 0 {
		m = m[:HeaderSize+random.IntN(len(m)-HeaderSize)]
	}
	return m
}

func TestAHostileKernelReachesNothingElse(t *testing.T) {
	const secret = "not for the guest"
	ops := append(slices.Sorted(maps.Keys(handlers)), opForget, opForget, opBatchForget, opInit, opLookup, opLookup, 9999)
	readInside := false
	for seed := range uint64(30) {
		dir := t.TempDir()
		must(t, os.WriteFile(dir+"/canary", []byte(secret), 0o644), os.Mkdir(dir+"/top", 0o755))
		for _, tree := range []string{"/base", "/share"} {
			must(t, os.Mkdir(dir+tree, 0o755), os.Symlink(dir+"/canary", dir+tree+"/canary"), os.Symlink(dir, dir+tree+"/out"),
				os.WriteFile(dir+tree+"/a", []byte("for the guest, this"), 0o644))
		}
		s, err := New(openTrees(t, dir))
		must(t, err)
		random := rand.New(rand.NewPCG(seed, 0))
		for i := range 2000 {
			out := s.Handle(hostileRequest(random, s, ops), nil)
			if len(out) > 0 && int(binary.LittleEndian.Uint32(out)) != len(out) || bytes.Contains(out, []byte(secret[:7])) {
				t.Fatalf("seed %d, request %d: the reply is %q", seed, i, out)
			}
			if readInside = readInside || bytes.Contains(out, []byte("guest, this")); i == 1000 {
				var table bytes.Buffer
				must(t, s.Save(&table))
				s, err = Load(openTrees(t, dir), bufio.NewReader(&table))
				must(t, err)
			}
		}
		beside, _ := filepath.Glob(dir + "/*")
		canary, _ := os.ReadFile(dir + "/canary")
		if base, _ := os.ReadFile(dir + "/base/a"); string(canary) != secret || len(beside) != 4 || string(base) != "for the guest, this" {
			t.Fatalf("seed %d: the canary is %q, beside %v, and the base's file %q", seed, canary, beside, base)
		}
		must(t, layer.RemoveAll(dir))
	}
	if !readInside {
		t.Error("no request even read a file that is the guest's")
	}
}

func TestLinksToAPipeCannotGrowTheTableWithoutEnd(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(dir+"/top", 0o755), os.Mkdir(dir+"/base", 0o755), os.Mkdir(dir+"/share", 0o755))
	s, err := New(openTrees(t, dir))
	must(t, err)
	root := s.inodes[rootID].children["0"]
	pipe, err := s.make(root, &request{}, "pipe", unix.S_IFIFO|0o600, 0, "", new(reply))
	must(t, err)
	for letter := range byte(26) {
		var m reply
		m.u64(pipe.ID)
		err = s.link(root, &request{rest: append(m, 'a'+letter, 0)}, new(reply))
	}
	if !errors.Is(err, unix.EMLINK) || len(root.children) != maxUnstoredNames {
		t.Errorf("it has %d names, and the last link gave %v", len(root.children), err)
	}
}
