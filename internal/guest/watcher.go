//go:build linux

package guest

import (
	"encoding/binary"
	"errors"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

const (
	maxWatchedFolders = 20_000
	watchMask         = unix.IN_CREATE | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_DELETE | unix.IN_MOVE |
		unix.IN_DELETE_SELF | unix.IN_MOVE_SELF | unix.IN_ONLYDIR
)

var errEventsLost = api.Errorf(api.Exhausted, "the watch has ended, since more than %d events were waiting to be read", wire.MaxEvents)

// watcher queues the changes in a folder. Rather than lose one unnoticed, it fails.
type watcher struct {
	wire.File
	*describer
	inotify *os.File
	folders map[int]string // relative to Path, by watch descriptor; for run alone
	expiry  *time.Timer    // set if it is followed

	mu      sync.Mutex
	changed sync.Cond
	queue   []wire.Event
	dropped int64 // events that have left the queue
	failure error
}

func newWatcher(c *fileCall) (*watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, err
	}
	w := &watcher{File: c.File, describer: c.describer, inotify: os.NewFile(uintptr(fd), "inotify"), folders: map[int]string{}}
	w.changed.L = &w.mu
	if err := w.watch(".", false); err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

func (w *watcher) close() { _ = w.inotify.Close() }

// watch adds a folder and, if recursive, those below. In a new one, it announces
// what was made before the watch was in place.
func (w *watcher) watch(folder string, announce bool) (err error) {
	if len(w.folders) >= maxWatchedFolders {
		return api.Errorf(api.Exhausted, "a watch may cover %d directories at most", maxWatchedFolders)
	}
	descriptor := -1
	withDescriptor(w.inotify, func(fd int) { descriptor, err = unix.InotifyAddWatch(fd, path.Join(w.Path, folder), watchMask) })
	if folder != "." && (errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR)) {
		return nil // it has gone already
	}
	if w.folders[descriptor] = folder; err != nil || !w.Recursive {
		return err
	}
	children, _ := os.ReadDir(path.Join(w.Path, folder)) // likewise
	for _, child := range children {
		name := path.Join(folder, child.Name())
		if announce {
			err = w.push(name, wire.Created)
		}
		if err == nil && child.IsDir() {
			err = w.watch(name, announce)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *watcher) unwatch(top string) {
	for descriptor, folder := range w.folders {
		if strings.HasPrefix(folder+"/", top+"/") {
			withDescriptor(w.inotify, func(fd int) { _, _ = unix.InotifyRmWatch(fd, uint32(descriptor)) })
			delete(w.folders, descriptor)
		}
	}
}

func (w *watcher) run() {
	defer w.close()
	buffer := make([]byte, 16<<10)
	var err error
	for err == nil {
		var n int
		n, err = w.inotify.Read(buffer)
		for rest := buffer[:n]; len(rest) >= unix.SizeofInotifyEvent && err == nil; {
			descriptor, mask := int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[4:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
			err = w.handle(int(descriptor), mask, unix.ByteSliceToString(rest[unix.SizeofInotifyEvent:end]))
			rest = rest[end:]
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failure = err
	w.changed.Broadcast()
}

func (w *watcher) handle(descriptor int, mask uint32, name string) error {
	folder, known := w.folders[descriptor]
	switch {
	case mask&unix.IN_Q_OVERFLOW != 0:
		return errEventsLost
	case mask&unix.IN_IGNORED != 0:
		delete(w.folders, descriptor)
		return nil
	case !known || name == "" && folder != ".": // its parent reports that
		return nil
	}
	name, change := path.Join(folder, name), changeOf(mask)
	if change == "" {
		return nil
	}
	if err := w.push(name, change); err != nil || !w.Recursive || mask&unix.IN_ISDIR == 0 {
		return err
	}
	if change == wire.Created {
		return w.watch(name, mask&unix.IN_CREATE != 0)
	}
	if change == wire.Renamed {
		w.unwatch(name)
	}
	return nil
}

func changeOf(mask uint32) wire.Change {
	switch {
	case mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0:
		return wire.Created
	case mask&(unix.IN_DELETE|unix.IN_DELETE_SELF) != 0:
		return wire.Removed
	case mask&(unix.IN_MOVED_FROM|unix.IN_MOVE_SELF) != 0:
		return wire.Renamed
	case mask&unix.IN_MODIFY != 0:
		return wire.Written
	case mask&unix.IN_ATTRIB != 0:
		return wire.Attributed
	}
	return ""
}

func (w *watcher) push(name string, change wire.Change) error {
	event := wire.Event{Name: name, Change: change}
	if w.WithEntries && change != wire.Removed && change != wire.Renamed {
		event.Entry, _ = w.entry(path.Join(w.Path, name)) // it may have gone
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.queue) >= wire.MaxEvents {
		return errEventsLost
	}
	w.queue = append(w.queue, event)
	w.changed.Broadcast()
	return nil
}

// take gives a failure only after the events that came before it.
func (w *watcher) take(seen int64) ([]wire.Event, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.Followed {
		w.expiry.Reset(followerGrace)
		n := min(max(seen-w.dropped, 0), int64(len(w.queue)))
		w.queue, w.dropped = w.queue[n:], w.dropped+n
		w.awaitNews()
	}
	if len(w.queue) == 0 {
		return nil, w.failure
	}
	events := slices.Clone(w.queue)
	if !w.Followed {
		w.queue = nil
	}
	return events, nil
}

// awaitNews is called with the lock held.
func (w *watcher) awaitNews() {
	patient := true
	defer time.AfterFunc(newsPatience, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		patient = false
		w.changed.Broadcast()
	}).Stop()
	for patient && len(w.queue) == 0 && w.failure == nil {
		w.changed.Wait()
	}
}
