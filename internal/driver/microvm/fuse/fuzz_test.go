//go:build linux

package fuse

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/layer"
)

// The seed's requests make some files, and then the fuzzer's own is sent.
func FuzzRequest(f *testing.F) {
	var seed reply
	seed.u32(0, opRead)
	seed.u64(1, 3, 0, 0, 0, 0, 100)
	f.Add(uint64(1), []byte(seed))
	f.Add(uint64(2), []byte{})
	ops := slices.Sorted(maps.Keys(handlers))
	f.Fuzz(func(t *testing.T, seed uint64, message []byte) {
		dir := t.TempDir()
		defer func() { must(t, layer.RemoveAll(dir)) }()
		must(t, os.Mkdir(dir+"/top", 0o755), os.Mkdir(dir+"/base", 0o755), os.Mkdir(dir+"/share", 0o755))
		s, err := New(openTrees(t, dir))
		random := rand.New(rand.NewPCG(seed, 0))
		serve := func(message []byte) {
			if out := s.Handle(message, nil); len(out) > 0 && int(binary.LittleEndian.Uint32(out)) != len(out) || len(out) > MaxRequest {
				t.Fatalf("the reply to %q has %d bytes", message, len(out))
			}
		}
		must(t, err)
		for range 50 {
			serve(hostileRequest(random, s, ops))
		}
		serve(message)
		var table bytes.Buffer
		must(t, s.Save(&table))
		s, err = Load(openTrees(t, dir), bufio.NewReader(&table))
		must(t, err)
		serve(message)
	})
}
