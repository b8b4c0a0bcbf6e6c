//go:build linux

package disk

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// BlockSize is what each name costs. It pays for a file's first block too.
	BlockSize = 4096
	// OverrunMargin is how far past the limit lent descriptors may write.
	OverrunMargin = 32 << 20

	// hostReserve is left free on the host's disk, whatever the limit.
	hostReserve    = 64 << 20
	hostCheckEvery = 8 << 20
	// fastestWrite, in bytes a second, decides how long a watch may look away.
	fastestWrite = 2 << 30
)

// Quota keeps a limit on all that a guest has written. Files count by their
// length, holes included, which no host file system reports late or differently.
//
// Most writes ask first and get ENOSPC. Those through a lent descriptor cannot,
// so their files are watched, and going well over the limit ends the sandbox.
type Quota struct {
	limit     int64
	onOverrun func(hostIsFull bool)
	hostFD    int

	mu        sync.Mutex
	used      int64
	unchecked int64 // growth since the host's free space was last looked at
	files     map[fileID]*charge
	watched   map[*charge]int // to a descriptor of the file
	watching  bool
	pool      *pool // set for a volume
}

type fileID struct{ dev, ino uint64 }

func idOf(st *unix.Stat_t) fileID { return fileID{st.Dev, st.Ino} }

// charge is the account of a regular file to which some Node refers.
type charge struct {
	id       fileID
	size     int64
	refs     int
	unlinked bool // its space comes back with the last reference
}

// NewQuota limits a guest whose disk lies on the file system of the folder hostFD.
func NewQuota(limit int64, hostFD int, onOverrun func(hostIsFull bool)) *Quota {
	return &Quota{
		limit: limit, hostFD: hostFD, onOverrun: onOverrun, unchecked: hostCheckEvery,
		files: map[fileID]*charge{}, watched: map[*charge]int{},
	}
}

// Space returns the limit and how much of it is left.
func (q *Quota) Space() (limit, free int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pooled()
	return q.limit, max(0, min(q.limit-q.used, q.hostFree()))
}

func (q *Quota) hostFree() int64 {
	var st unix.Statfs_t
	if unix.Fstatfs(q.hostFD, &st) != nil {
		return 0
	}
	return int64(st.Bavail)*st.Bsize - hostReserve
}

// dataCost is what a file's content costs beyond its name.
func dataCost(size int64) int64 { return max(0, size-1) / BlockSize * BlockSize }

// reserve takes bytes from the limit, or refuses.
func (q *Quota) reserve(bytes int64) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.reserveLocked(bytes)
}

func (q *Quota) reserveLocked(bytes int64) error {
	q.pooled()
	defer q.pooled()
	if bytes > 0 {
		if bytes > q.limit-q.used {
			q.recount()
		}
		if bytes > q.limit-q.used {
			return unix.ENOSPC
		}
		if q.unchecked += bytes; q.unchecked >= hostCheckEvery {
			if q.hostFree() < bytes {
				q.unchecked = hostCheckEvery
				return unix.ENOSPC
			}
			q.unchecked = 0
		}
	}
	q.used += bytes
	return nil
}

// add records a change that cannot be refused.
func (q *Quota) add(bytes int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.used += bytes
}

// hold opens the account of a file that has been paid for as it stands.
func (q *Quota) hold(st *unix.Stat_t) *charge {
	q.mu.Lock()
	defer q.mu.Unlock()
	c := q.files[idOf(st)]
	if c == nil {
		c = &charge{id: idOf(st), size: st.Size}
		q.files[c.id] = c
	}
	c.refs++
	return c
}

func (q *Quota) release(c *charge) {
	q.mu.Lock()
	defer q.mu.Unlock()
	defer q.pooled()
	if c.refs--; c.refs > 0 {
		return
	}
	if fd, ok := q.watched[c]; ok {
		q.measure(c, fd)
		closeFD(fd)
		delete(q.watched, c)
	}
	if c.unlinked {
		q.used -= dataCost(c.size)
	}
	delete(q.files, c.id)
}

// resize pays for a new length before the file is given it.
func (q *Quota) resize(c *charge, size int64, mayShrink bool) error {
	if size < 0 {
		return unix.EINVAL
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if size <= c.size && !mayShrink {
		return nil
	}
	if err := q.reserveLocked(dataCost(size) - dataCost(c.size)); err != nil {
		return err
	}
	c.size = size
	return nil
}

// reset starts the count again, from what only open files still hold.
func (q *Quota) reset() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.used = 0
	for _, c := range q.files {
		if c.unlinked {
			q.used += dataCost(c.size)
		}
	}
}

// restart notes that a file has been paid for anew, at the given length.
func (q *Quota) restart(c *charge, size int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	c.size = size
}

// settle corrects an account after a change that the host refused.
func (q *Quota) settle(c *charge, fd int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.measure(c, fd)
}

func (q *Quota) measure(c *charge, fd int) {
	var st unix.Stat_t
	if unix.Fstat(fd, &st) == nil {
		q.used += dataCost(st.Size) - dataCost(c.size)
		c.size = st.Size
	}
}

// removed gives back a name, whose status was st, and with the last its content.
func (q *Quota) removed(st *unix.Stat_t) {
	q.mu.Lock()
	defer q.mu.Unlock()
	defer q.pooled()
	q.used -= BlockSize
	if st.Mode&unix.S_IFMT != unix.S_IFREG || st.Nlink > 1 {
		return
	}
	if c := q.files[idOf(st)]; c != nil {
		c.unlinked = true
	} else {
		q.used -= dataCost(st.Size)
	}
}

// watch follows the length of a file that is about to be lent for writing.
func (q *Quota) watch(c *charge, fd int) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if _, ok := q.watched[c]; ok {
		return nil
	}
	own, err := unix.Dup(fd)
	if err != nil {
		return err
	}
	q.watched[c] = own
	if !q.watching {
		q.watching = true
		time.AfterFunc(q.safeInterval(), q.poll)
	}
	return nil
}

func (q *Quota) isWatched(c *charge) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	_, ok := q.watched[c]
	return ok
}

func (q *Quota) safeInterval() time.Duration {
	seconds := float64(min(q.limit-q.used, q.hostFree())) / fastestWrite
	return time.Duration(min(max(seconds, 0.02), 5) * float64(time.Second))
}

func (q *Quota) poll() {
	q.mu.Lock()
	before := q.used
	for c, fd := range q.watched {
		q.measure(c, fd)
	}
	grown := q.used > before
	if q.pooled(); grown && q.used-q.limit > OverrunMargin {
		q.recount()
	}
	pastLimit := q.used-q.limit > OverrunMargin
	overrun := grown && (pastLimit || q.hostFree() < -hostReserve/2)
	if q.watching = len(q.watched) > 0; q.watching {
		time.AfterFunc(q.safeInterval(), q.poll)
	}
	q.mu.Unlock()
	if overrun {
		q.onOverrun(!pastLimit)
	}
}
