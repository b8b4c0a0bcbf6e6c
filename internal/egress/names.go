//go:build linux

package egress

import (
	"cmp"
	"encoding/binary"
	"errors"
	"hash/fnv"
	"log/slog"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

const (
	maxNames = 8192
	// namesFile has a line "ADDRESS NAME" for each name. Its name holds the format's version.
	namesFile = "names.v1"

	// Made-up addresses come from 198.18.0.0/15, less the first 256, which are the link's own.
	firstAddr = 198<<24 | 18<<16 | 1<<8
	addrCount = 1<<17 - 256
)

// names gives each name that a guest asks for an address, so that a connection
// arrives with its name. The file keeps that true for a guest that outlives the daemon.
type names struct {
	path string

	mu     sync.Mutex
	byName map[string]*nameEntry // nil until first used
	byAddr map[netip.Addr]*nameEntry
	clock  uint64
	stale  bool // the file must be written anew
	warned bool
}

type nameEntry struct {
	name string
	addr netip.Addr
	used uint64
}

func (e *nameEntry) line() string { return e.addr.String() + " " + e.name + "\n" }

func newNames(dir string) *names { return &names{path: filepath.Join(dir, namesFile)} }

// name returns the name behind an address, or "".
func (n *names) name(addr netip.Addr) string {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.load()
	if e := n.byAddr[addr]; e != nil {
		return n.touch(e).name
	}
	return ""
}

// addr returns the address of a name in its standard form.
func (n *names) addr(name string) netip.Addr {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.load()
	if e := n.byName[name]; e != nil {
		return n.touch(e).addr
	}
	if len(n.byName) >= maxNames {
		n.forgetOlderHalf()
	}
	e := n.add(name, n.freeAddr(name))
	err := n.save(e)
	if err != nil && !n.warned {
		slog.Warn("a sandbox's names will not outlast the daemon", "error", err)
	}
	n.stale, n.warned = err != nil, n.warned || err != nil
	return e.addr
}

func (n *names) touch(e *nameEntry) *nameEntry {
	n.clock++
	e.used = n.clock
	return e
}

func (n *names) add(name string, addr netip.Addr) *nameEntry {
	e := n.touch(&nameEntry{name: name, addr: addr})
	n.byName[name], n.byAddr[addr] = e, e
	return e
}

// freeAddr starts from the name's hash, so that a name has the same address in
// nearly every sandbox, and gets it back after it was forgotten.
func (n *names) freeAddr(name string) netip.Addr {
	hash := fnv.New32a()
	hash.Write([]byte(name))
	for i := hash.Sum32() % addrCount; ; i = (i + 1) % addrCount {
		var bytes [4]byte
		binary.BigEndian.PutUint32(bytes[:], firstAddr+i)
		// Some programs take an address that ends in 0 or 255 for a network's.
		if addr := netip.AddrFrom4(bytes); bytes[3] != 0 && bytes[3] != 255 && n.byAddr[addr] == nil {
			return addr
		}
	}
}

func (n *names) oldestFirst() []*nameEntry {
	return slices.SortedFunc(maps.Values(n.byName), func(a, b *nameEntry) int { return cmp.Compare(a.used, b.used) })
}

func (n *names) forgetOlderHalf() {
	for _, e := range n.oldestFirst()[:maxNames/2] {
		delete(n.byName, e.name)
		delete(n.byAddr, e.addr)
	}
	n.stale = true
}

func (n *names) load() {
	if n.byName != nil {
		return
	}
	n.byName, n.byAddr = map[string]*nameEntry{}, map[netip.Addr]*nameEntry{}
	data, err := os.ReadFile(n.path)
	n.stale = err != nil
	for line := range strings.Lines(string(data)) {
		line, whole := strings.CutSuffix(line, "\n")
		text, name, _ := strings.Cut(line, " ")
		if addr, err := netip.ParseAddr(text); err == nil && whole && name != "" {
			n.add(name, addr)
		} else {
			n.stale = true
		}
	}
}

// save does not wait for the disk: after a power cut, no process is left that knew the address.
func (n *names) save(added *nameEntry) error {
	if n.stale {
		return n.rewrite()
	}
	file, err := os.OpenFile(n.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(added.line())
	return errors.Join(err, file.Close())
}

func (n *names) rewrite() error {
	// Not MkdirAll: a sandbox that has been removed must stay so.
	if err := os.Mkdir(filepath.Dir(n.path), 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	var data []byte
	for _, e := range n.oldestFirst() {
		data = append(data, e.line()...)
	}
	if err := os.WriteFile(n.path+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(n.path+".new", n.path)
}
