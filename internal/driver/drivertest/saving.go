//go:build linux

package drivertest

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/image"
)

// holder keeps a value in memory and files open, and does what it is told over a pipe.
const holder = `mkfifo /tmp/ask /tmp/answer
setsid python3 - >/tmp/holder.log 2>&1 <<E &
import mmap, os, socket
value = "remembered"
edited = open("edited"); edited.read(); edited = open("edited", "a")
fresh = open("fresh", "w")
gone = open("gone", "w+"); gone.write("unnamed"); gone.flush(); os.unlink("gone")
f = open("mapped", "w+b"); f.truncate(4096); mapped = mmap.mmap(f.fileno(), 0); mapped[:5] = b"dirty"
listener = socket.create_server(("", 8000))
while True:
    word = open("/tmp/ask").read().strip()
    if word == "accept": print(listener.accept()[0].makefile().readline(), end="", flush=True)
    for f in edited, fresh: print(word, file=f, flush=True)
    gone.seek(0)
    with open("/tmp/answer", "w") as out: print(value, gone.read(), mapped[:5].decode(), file=out)
E
echo start >/tmp/ask; cat /tmp/answer`

const held = "remembered unnamed dirty\n"

func ask(word string) string { return "echo " + word + " >/tmp/ask; cat /tmp/answer edited fresh" }

// guestAs fails unless the guest can do what its driver declares.
func guestAs[T any](m *machine) T {
	m.t.Helper()
	able, ok := m.guest.(T)
	if !ok {
		m.t.Fatalf("the guest is no %v, though its driver declares it", reflect.TypeFor[T]())
	}
	return able
}

func (m *machine) saver() driver.Saver     { return guestAs[driver.Saver](m) }
func (m *machine) freezer() driver.Freezer { return guestAs[driver.Freezer](m) }

func (m *machine) startHolder() {
	m.write(m.spec.WorkspaceBase, "edited", "base\n")
	m.start()
	m.want(holder, held)
}

func (m *machine) freezeAndSave() string {
	m.t.Helper()
	dir := m.t.TempDir()
	m.must(m.saver().Freeze(m.t.Context()))
	m.must(m.saver().Save(m.t.Context(), dir))
	return dir
}

func cpuTimeIsSeenFromTheHost(m *machine) {
	m.start()
	before, err := m.guest.CPUTime(m.t.Context())
	m.must(err)
	m.want("python3 -c 'import time\nwhile time.process_time() < 0.3: pass'", "")
	after, err := m.guest.CPUTime(m.t.Context())
	if m.must(err); after-before < 250*time.Millisecond {
		m.t.Errorf("0.3 s of work took the count from %v to %v", before, after)
	}
}

func freezeOutlivesTheDaemon(m *machine) {
	m.start()
	for range 2 {
		m.must(m.freezer().Freeze(m.t.Context()))
	}
	brief, cancel := context.WithTimeout(m.t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := m.agent.Hello(brief); err == nil {
		m.t.Error("a frozen guest answered")
	}
	m.letGo()
	var err error
	m.guest, err = m.driver.Adopt(m.t.Context(), m.spec.RunDir)
	m.must(err)
	if frozen, sure := m.freezer().Frozen(); !frozen || !sure {
		m.t.Errorf("frozen %v, sure %v", frozen, sure)
	}
	for range 2 {
		m.must(m.freezer().Thaw(m.t.Context()))
	}
	m.connect()
}

func restoreKeepsEverything(m *machine) {
	m.startHolder()
	for _, word := range []string{"one", "two"} {
		m.spec.Memory = m.freezeAndSave()
		m.destroy()
		m.start()
		m.want("echo "+word+" >/tmp/ask; cat /tmp/answer", held)
	}
	m.want("cat edited fresh; ls; exec 3<>/dev/tcp/127.0.0.1/8000", "base\nstart\none\ntwo\nstart\none\ntwo\nedited\nfresh\nmapped\n")
}

func pinSeparatesCopies(m *machine) {
	m.startHolder()
	conn, err := m.link.Dial(m.t.Context(), 8000)
	m.must(err)
	defer conn.Close()
	memory := m.freezeAndSave()
	pinned := filepath.Join(m.t.TempDir(), "moved")
	if pinner, ok := m.guest.(driver.Pinner); ok {
		m.must(pinner.Pin(m.t.Context(), "pinned"))
		m.must(os.Rename(filepath.Join(filepath.Dir(m.spec.Layers[0]), "pinned"), pinned))
	} else {
		m.must(guestAs[driver.Copier](m).CopyTop(m.t.Context(), pinned))
	}
	m.must(m.saver().Thaw(m.t.Context()))
	m.want(ask("parent"), held+"base\nstart\nparent\nstart\nparent\n")
	m.want("mv mapped renamed; head -c 5 renamed", "dirty")
	_, err = io.WriteString(conn, "still open\n")
	m.must(err)
	m.want(ask("accept")+" >/dev/null; cat /tmp/holder.log", "still open\n")

	for _, word := range []string{"first", "second"} {
		child := newMachine(m.t, m.driver, m.spec.Agent)
		child.spec.Image, child.spec.WorkspaceBase, child.spec.Memory = m.spec.Image, m.spec.WorkspaceBase, memory
		child.spec.Layers = append(child.spec.Layers, pinned)
		child.start()
		child.want(ask(word), held+"base\nstart\n"+word+"\nstart\n"+word+"\n")
		child.want("ls; head -c 5 mapped", "edited\nfresh\nmapped\ndirty")
	}
}

func failedSaveKeepsTheGuest(m *machine) {
	m.startHolder()
	m.must(m.saver().Freeze(m.t.Context()))
	if m.saver().Save(m.t.Context(), filepath.Join(m.t.TempDir(), "missing")) == nil {
		m.t.Error("saved to a folder that does not exist")
	}
	m.must(m.saver().Thaw(m.t.Context()))
	m.want(ask("after"), held+"base\nstart\nafter\nstart\nafter\n")
}

func changedHostFileIsNoticed(m *machine) {
	tools := m.t.TempDir()
	m.write(tools, "used", "one")
	m.write(tools, "unused", "one")
	m.spec.Image.Binds = append(slices.Clone(m.spec.Image.Binds), image.Bind{Source: tools, Target: "/opt/tools", UserOwned: true})
	m.start()
	m.want("cat /opt/tools/unused; exec 3</opt/tools/used; setsid sleep 600 >/dev/null 2>&1 &", "one")
	m.spec.Memory = m.freezeAndSave()
	m.destroy()
	m.write(tools, "unused", "another")
	m.start()
	m.destroy()
	m.write(tools, "used", "another")
	if err := m.tryStart(m.t.Context()); !errors.Is(err, driver.ErrIncompatible) {
		m.t.Errorf("got %v", err)
	}
}
