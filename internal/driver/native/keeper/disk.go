//go:build linux

package keeper

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver/native/owners"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

const (
	// nameCost is the least that a name counts for.
	nameCost = 4096
	// fastestWrite, in bytes a second, decides how long a watch may look away.
	fastestWrite       = 2 << 30
	minLook, maxLook   = 10 * time.Millisecond, 2 * time.Second
	routineMeasurement = 5 * time.Second
	// tidyingRoom is what a guest that starts over its limit may add, on the way to removing files.
	tidyingRoom = 8 << 20
	// hostReserve is left free on the host's disk, whatever the limit.
	hostReserve = 32 << 20
)

// diskWatch keeps a limit on files that the host's kernel writes for the guest.
// No write can be refused there, so going over the limit ends the sandbox.
//
// Measuring the files costs a walk, so it follows the free space of their file
// system, and walks only when enough of that has gone, or now and then.
type diskWatch struct {
	folders []int
	limit   int64
	// volume is the guest's path of a volume, and empty for the guest's own disk.
	volume   string
	walkTime time.Duration
}

func (w *diskWatch) run(proc *os.Root) {
	free := w.free()
	used := w.measure(proc)
	// The second bound keeps restarts from adding up.
	allowed := max(w.limit, min(used+tidyingRoom, 2*w.limit+1<<30))
	for {
		before := used
		free = w.awaitChange(free, allowed-used)
		switch used = w.measure(proc); {
		case used > allowed && w.volume != "":
			end("it wrote past the %d MiB of the volume at %s", w.limit>>20, w.volume)
		case used > allowed:
			end("%s of %d MiB", api.ReasonOverDiskSize, w.limit>>20)
		case used > before+tidyingRoom && free.bytes < hostReserve:
			end(api.ReasonHostDisk)
		}
		allowed = max(w.limit, min(allowed, used+tidyingRoom))
		time.Sleep(w.walkTime)
	}
}

// awaitChange returns the free space once the files may have grown by room.
func (w *diskWatch) awaitChange(free space, room int64) space {
	room = min(room, max(free.bytes-hostReserve, tidyingRoom))
	for since, changed := time.Now(), false; ; {
		lookAway(room)
		now := w.free()
		room, changed, free = room-max(free.bytes-now.bytes, 0)-nameCost*max(free.inodes-now.inodes, 0), changed || now != free, now
		// What others free hides what the guest takes, so no change goes unmeasured for long.
		if room < 0 || changed && time.Since(since) > max(routineMeasurement, 50*w.walkTime) {
			return free
		}
	}
}

// lookAway sleeps for as long as it would take to fill room.
func lookAway(room int64) {
	time.Sleep(min(max(time.Duration(float64(room)/fastestWrite*float64(time.Second)), minLook), maxLook))
}

type space struct{ bytes, inodes int64 }

func (w *diskWatch) free() space {
	var st unix.Statfs_t
	_ = unix.Fstatfs(w.folders[0], &st)
	return space{int64(st.Bavail) * st.Bsize, int64(st.Ffree)}
}

func (w *diskWatch) measure(proc *os.Root) (used int64) {
	defer func(began time.Time) { w.walkTime = time.Since(began) }(time.Now())
	linked := map[uint64]bool{}
	for _, folder := range w.folders {
		used += measureFolder(folder, 0, linked)
	}
	if w.volume == "" {
		used += measureUnnamed(proc, false)
	}
	return used
}

// measureFolder is safe while the guest changes the tree.
func measureFolder(dirfd, depth int, linked map[uint64]bool) (used int64) {
	if depth > owners.MaxDepth {
		end("its %v, so its disk limit cannot be kept", owners.ErrTooDeep)
	}
	names, _ := layer.Names(dirfd) // it may have gone
	for _, name := range names {
		var st unix.Stat_t
		if unix.Fstatat(dirfd, name, &st, unix.AT_SYMLINK_NOFOLLOW) != nil {
			continue
		}
		isFolder := st.Mode&unix.S_IFMT == unix.S_IFDIR
		if linked[st.Ino] {
			st.Blocks = 0
		} else if st.Nlink > 1 && !isFolder {
			linked[st.Ino] = true
		}
		if used += max(st.Blocks*512, nameCost); !isFolder {
			continue
		}
		fd, err := unix.Openat(dirfd, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if errors.Is(err, unix.EMFILE) {
			end("its folders are nested too deep for its disk limit to be kept")
		}
		if err == nil {
			used += measureFolder(fd, depth+1, linked)
			closeFD(fd)
		}
	}
	return used
}
