//go:build linux

package disk

import (
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/layer"
)

// A volume is a share with a limit of its own, which holds for all the sandboxes
// that have it. Their file servers keep one count, in a file that each maps.
//
// The count can drift: a server may be killed, or two may follow one file. So
// each measures the files when it starts, and again before it refuses a write.

const (
	volumeFiles = "files"
	volumeCount = "count"
	countBytes  = 8
	// recountShare keeps measuring to about a tenth of the time.
	recountShare = 10
)

// MakeVolume lays out a volume in an empty folder.
func MakeVolume(dir string) error {
	return errors.Join(os.Mkdir(filepath.Join(dir, volumeFiles), 0o755), os.WriteFile(filepath.Join(dir, volumeCount), make([]byte, countBytes), 0o600))
}

// OpenVolume returns the root of the volume in dir, and its quota.
func OpenVolume(dir string, writable bool, limit int64, own OwnFDs, onOverrun func(hostIsFull bool)) (Node, *Quota, error) {
	files, err := unix.Open(filepath.Join(dir, volumeFiles), unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	quota := NewQuota(limit, files, onOverrun)
	quota.pool = &pool{total: new(atomic.Int64)}
	root := place{inShadow: true} // no host program reads these files, so they need no guard for git
	if !writable {
		root = place{marks: readOnly}
	} else if quota.pool.total, err = mapCount(filepath.Join(dir, volumeCount)); err != nil {
		return nil, nil, err
	}
	quota.recount()
	s := &share{quota: quota, own: own, shadows: -1}
	fd, err := own.reopen(files, unix.O_PATH)
	if err == nil {
		err = unix.Fstat(fd, &s.owner)
	}
	if err != nil {
		return nil, nil, err
	}
	node, _, err := asNode(s.newNode(fd, root))
	return node, quota, err
}

func mapCount(path string) (*atomic.Int64, error) {
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer closeFD(fd)
	if err := unix.Ftruncate(fd, countBytes); err != nil { // a power cut may have emptied it
		return nil, err
	}
	page, err := unix.Mmap(fd, 0, countBytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	return (*atomic.Int64)(unsafe.Pointer(&page[0])), nil
}

// pool joins a Quota to those of other processes. The Quota's lock guards it.
type pool struct {
	total *atomic.Int64
	// seen is the total as it was last read. The Quota's count differs by what is still to be added.
	seen        int64
	nextRecount time.Time
}

// pooled passes on this process's changes, and takes in those of the others.
func (q *Quota) pooled() {
	if p := q.pool; p != nil {
		p.seen = p.total.Add(q.used - p.seen)
		q.used = p.seen
	}
}

// recount replaces a pooled count by a measurement, unless it has just been taken.
func (q *Quota) recount() {
	began := time.Now()
	if q.pool == nil || began.Before(q.pool.nextRecount) {
		return
	}
	q.pooled()
	for c, fd := range q.watched {
		q.measure(c, fd)
	}
	q.used = measureTree(q.hostFD, 0, map[uint64]bool{})
	for _, c := range q.files {
		if c.unlinked {
			q.used += dataCost(c.size)
		}
	}
	// Whatever others add meanwhile may count twice, which the next refusal corrects.
	if grown := q.pool.total.Load() - q.pool.seen; grown > 0 {
		q.used += grown
	}
	q.pool.total.Store(q.used)
	q.pool.seen, q.pool.nextRecount = q.used, time.Now().Add(recountShare*time.Since(began))
}

// MeasureVolume returns what the files of the volume in dir count for.
func MeasureVolume(dir string) int64 {
	fd, err := unix.Open(filepath.Join(dir, volumeFiles), unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer closeFD(fd)
	return measureTree(fd, 0, map[uint64]bool{})
}

// unmeasured is the cost of a folder that cannot be read: more than any limit
// leaves, so that nothing can be hidden in one.
const unmeasured = 1 << 60

// measureTree is safe while guests change the tree.
func measureTree(dirfd, depth int, linked map[uint64]bool) (cost int64) {
	names, err := layer.Names(dirfd)
	if errors.Is(err, unix.ENOENT) {
		return 0
	}
	if err != nil || depth > MaxDepth {
		return unmeasured
	}
	for _, name := range names {
		var st unix.Stat_t
		if unix.Fstatat(dirfd, name, &st, unix.AT_SYMLINK_NOFOLLOW) != nil {
			continue
		}
		cost += BlockSize
		switch kind := st.Mode & unix.S_IFMT; {
		case kind == unix.S_IFDIR:
			cost += measureSubtree(dirfd, name, depth+1, linked)
		case kind == unix.S_IFREG && !linked[st.Ino]:
			if cost += min(dataCost(st.Size), unmeasured); st.Nlink > 1 {
				linked[st.Ino] = true
			}
		}
		cost = min(cost, unmeasured)
	}
	return cost
}

func measureSubtree(dirfd int, name string, depth int, linked map[uint64]bool) int64 {
	fd, err := unix.Openat(dirfd, name, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		return 0
	}
	if err != nil {
		return unmeasured
	}
	defer closeFD(fd)
	return measureTree(fd, depth, linked)
}

func (n *shareNode) isVolume() bool { return n.share.quota.pool != nil }

// payFor refuses a write to a volume that would end past the limit. Other shares lend, and are watched.
func (n *shareNode) payFor(fd int, end int64) error {
	q := n.share.quota
	if !n.isVolume() {
		return nil
	}
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return err
	}
	if !q.isWatched(n.charge) {
		q.restart(n.charge, st.Size) // another sandbox has paid for its own changes
	}
	return q.resize(n.charge, end, false)
}
