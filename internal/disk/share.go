//go:build linux

package disk

import (
	"errors"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// share is a live host file or folder. The host changes it too, so nothing about
// it is remembered: each node holds a descriptor, and asks again every time.
type share struct {
	quota *Quota
	own   OwnFDs
	// owner is who the top folder belongs to. New files are given to them.
	owner unix.Stat_t
	// user, if set, takes the default user's place as the owner that the guest sees.
	user *image.Account
	// shadows is the folder of the guest's own files, if it may have any.
	shadows int
	// names is held while a name is made or moved: the rules look at what kind
	// of file has it, which must not change meanwhile.
	names sync.Mutex
}

// shareNode is immutable. Its place stays true because no rename may change it.
type shareNode struct {
	share  *share
	fd     int // O_PATH
	kind   uint32
	place  place
	charge *charge // for a regular file
}

// OpenShare returns the root of a share whose source is mounted at path.
func OpenShare(path string, spec api.Share, quota *Quota, own OwnFDs) (Node, error) {
	root, err := sharePlace(spec)
	if err != nil {
		return nil, err
	}
	s := &share{quota: quota, own: own, shadows: -1}
	if spec.Writable && len(spec.Shadowed) > 0 {
		if s.shadows, err = openShadows(quota.hostFD); err != nil {
			return nil, err
		}
	}
	fd, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Fstat(fd, &s.owner); err != nil {
		closeFD(fd)
		return nil, err
	}
	root.rule.noteTwins(fd)
	node, _, err := asNode(s.newNode(fd, root))
	return node, err
}

// SetOwner says whose all files of a share or a volume are. It must come before any other use of root.
func SetOwner(root Node, user image.Account) {
	if n, ok := root.(*shareNode); ok {
		n.share.user = &user
	}
}

// newNode takes over fd.
func (s *share) newNode(fd int, at place) (*shareNode, Stat, error) {
	var st unix.Stat_t
	err := unix.Fstat(fd, &st)
	if err == nil && !isShareable(st.Mode) {
		err = unix.ENOENT
	}
	if err != nil {
		closeFD(fd)
		return nil, Stat{}, err
	}
	n := &shareNode{share: s, fd: fd, kind: st.Mode & unix.S_IFMT, place: at}
	if n.kind == unix.S_IFREG {
		n.charge = s.quota.hold(&st)
	}
	return n, s.statOf(&st), nil
}

// isShareable keeps the host's sockets, pipes and devices out of reach.
func isShareable(mode uint32) bool {
	attr := layer.Attr{Mode: mode}
	return attr.IsRegular() || attr.IsDir() || attr.IsSymlink()
}

func (s *share) statOf(st *unix.Stat_t) Stat {
	user := image.Image{Account: s.user}.Owner()
	stat := hostStat(st, layer.Attr{UID: user.UID, GID: user.GID, Mode: st.Mode &^ unix.S_ISUID})
	if st.Dev != s.owner.Dev {
		stat.Ino ^= (st.Dev*0x9e3779b97f4a7c15)>>33<<32 | lowerInoBit // the guest sees one device
	}
	return stat
}

func (n *shareNode) Release() {
	if n.charge != nil {
		n.share.quota.release(n.charge)
	}
	closeFD(n.fd)
}

func (n *shareNode) Stat() (Stat, error) {
	var st unix.Stat_t
	err := unix.Fstat(n.fd, &st)
	return n.share.statOf(&st), err
}

func (n *shareNode) Lookup(name string) (Node, Stat, error) {
	if !layer.ValidName(name) {
		return nil, Stat{}, unix.EINVAL
	}
	at := n.place.child(name)
	var fd int
	var err error
	switch {
	case at.rule.has(hidden):
		err = unix.ENOENT
	case at.rule != nil && at.rule.content != 0:
		fd, err = n.share.own.reopen(at.rule.content, unix.O_PATH)
	default:
		dirfd, hostName := n.entry(name)
		fd, err = unix.Openat(dirfd, hostName, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return nil, Stat{}, err
	}
	return asNode(n.share.newNode(fd, at))
}

func (n *shareNode) List() ([]Entry, error) {
	names, err := n.names()
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, 0, len(names))
	for _, name := range names {
		var st unix.Stat_t
		dirfd, hostName := n.entry(name)
		if n.place.child(name).rule.has(hidden) ||
			unix.Fstatat(dirfd, hostName, &st, unix.AT_SYMLINK_NOFOLLOW) != nil || !isShareable(st.Mode) {
			continue
		}
		entries = append(entries, Entry{Name: name, Ino: n.share.statOf(&st).Ino, Type: st.Mode & unix.S_IFMT})
	}
	return entries, nil
}

// addName makes name, of the given kind, if the rules and the quota allow it.
func (n *shareNode) addName(name string, kind uint32, create func(dirfd int, hostName string) error) (Node, Stat, error) {
	if err := n.place.allowName(name, kind); err != nil {
		return nil, Stat{}, err
	}
	n.share.names.Lock()
	defer n.share.names.Unlock()
	if err := n.share.quota.reserve(BlockSize); err != nil {
		return nil, Stat{}, err
	}
	if err := create(n.entry(name)); err != nil {
		n.share.quota.add(-BlockSize)
		return nil, Stat{}, err
	}
	return n.Lookup(name)
}

func (n *shareNode) Make(name string, attr layer.Attr, target string) (Node, Stat, error) {
	return n.addName(name, attr.Type(), func(dirfd int, hostName string) (err error) {
		switch perm := n.place.child(name).hostPerm(attr.Mode&0o777, attr.Type()); {
		case attr.IsDir():
			err = unix.Mkdirat(dirfd, hostName, perm)
		case attr.IsSymlink():
			err = unix.Symlinkat(target, dirfd, hostName)
		case attr.IsRegular():
			err = unix.Mknodat(dirfd, hostName, unix.S_IFREG|perm, 0)
		default:
			err = unix.EPERM
		}
		if err == nil {
			// Only root can, and only root needs to.
			_ = unix.Fchownat(dirfd, hostName, int(n.share.owner.Uid), int(n.share.owner.Gid), unix.AT_SYMLINK_NOFOLLOW)
		}
		return err
	})
}

func (n *shareNode) Link(file Node, name string) (Node, Stat, error) {
	source, ok := file.(*shareNode)
	if !ok || source.share != n.share || source.place.inShadow != n.place.child(name).inShadow {
		return nil, Stat{}, unix.EXDEV
	}
	if !source.place.writable(source.kind) {
		return nil, Stat{}, unix.EPERM
	}
	return n.addName(name, source.kind, func(dirfd int, hostName string) error {
		return n.share.own.link(source.fd, dirfd, hostName)
	})
}

// movable returns the status of name, if the rules let it be removed or renamed.
func (n *shareNode) movable(name string) (*unix.Stat_t, error) {
	if err := n.place.allowRemoval(name); err != nil {
		return nil, err
	}
	var st unix.Stat_t
	dirfd, hostName := n.entry(name)
	if err := unix.Fstatat(dirfd, hostName, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return nil, err
	}
	if !isShareable(st.Mode) {
		return nil, unix.EPERM
	}
	return &st, nil
}

func (n *shareNode) Remove(name string, dir bool) error {
	st, err := n.movable(name)
	if err != nil {
		return err
	}
	flags := 0
	if dir {
		flags = unix.AT_REMOVEDIR
	}
	dirfd, hostName := n.entry(name)
	if err = unix.Unlinkat(dirfd, hostName, flags); err == nil {
		n.share.quota.removed(st)
	}
	return err
}

func (n *shareNode) Rename(name string, to Node, newName string, flags uint32) error {
	dest, ok := to.(*shareNode)
	if !ok || dest.share != n.share || n.place.child(name).inShadow != dest.place.child(newName).inShadow {
		return unix.EXDEV
	}
	if flags&^unix.RENAME_NOREPLACE != 0 {
		return unix.EINVAL
	}
	n.share.names.Lock()
	defer n.share.names.Unlock()
	moved, err := n.movable(name)
	if err != nil {
		return err
	}
	if err := allowMove(n.place, name, dest.place, newName, moved.Mode&unix.S_IFMT); err != nil {
		return err
	}
	replaced, err := dest.movable(newName)
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return err
	}
	fromFD, fromName := n.entry(name)
	toFD, toName := dest.entry(newName)
	err = unix.Renameat2(fromFD, fromName, toFD, toName, uint(flags))
	if err == nil && replaced != nil && idOf(replaced) != idOf(moved) {
		n.share.quota.removed(replaced)
	}
	return err
}

func (n *shareNode) Readlink() (string, error) {
	if n.kind != unix.S_IFLNK {
		return "", unix.EINVAL
	}
	return layer.ReadlinkFD(n.fd)
}

// Open lends, since a guest's kernel maps a live file only through the host's
// descriptor. A volume keeps a file that is opened for writing alone.
func (n *shareNode) Open(flags int) (int, error) {
	if n.isVolume() && flags&unix.O_ACCMODE == unix.O_WRONLY {
		if flags&unix.O_TRUNC != 0 {
			return NotLent, n.truncate(0)
		}
		return NotLent, n.withFile(unix.O_WRONLY, func(int) error { return nil })
	}
	return n.open(flags, true)
}

func (n *shareNode) open(flags int, watch bool) (int, error) {
	if n.kind != unix.S_IFREG {
		return NotLent, unix.EINVAL
	}
	if wantsWrite(flags) && !n.place.writable(n.kind) {
		return NotLent, unix.EROFS
	}
	if wantsWrite(flags) && watch {
		if err := n.share.quota.watch(n.charge, n.fd); err != nil {
			return NotLent, err
		}
	}
	return n.share.own.reopen(n.fd, flags&(unix.O_ACCMODE|unix.O_TRUNC))
}

func (n *shareNode) withFile(flags int, io func(fd int) error) error {
	fd, err := n.open(flags, !n.isVolume())
	if err != nil {
		return err
	}
	defer closeFD(fd)
	return io(fd)
}

func (n *shareNode) ReadAt(buf []byte, offset int64) (count int, err error) {
	err = n.withFile(unix.O_RDONLY, func(fd int) (err error) {
		count, err = unix.Pread(fd, buf, offset)
		return err
	})
	return max(count, 0), err
}

func (n *shareNode) WriteAt(buf []byte, offset int64) (count int, err error) {
	err = n.withFile(unix.O_WRONLY, func(fd int) (err error) {
		if err = n.payFor(fd, offset+int64(len(buf))); err == nil {
			count, err = unix.Pwrite(fd, buf, offset)
		}
		return err
	})
	return max(count, 0), err
}

func (n *shareNode) Extend(size int64) error {
	stat, err := n.Stat()
	if err != nil || stat.Size >= size {
		return err
	}
	return n.truncate(size)
}

func (n *shareNode) truncate(size int64) error {
	return n.withFile(unix.O_WRONLY, func(fd int) error {
		if err := n.payFor(fd, 0); err != nil {
			return err
		}
		defer n.share.quota.settle(n.charge, fd)
		if err := n.share.quota.resize(n.charge, size, true); err != nil {
			return err
		}
		return unix.Ftruncate(fd, size)
	})
}

func (n *shareNode) Sync() error {
	if n.kind == unix.S_IFLNK {
		return nil
	}
	fd, err := n.share.own.reopen(n.fd, unix.O_RDONLY)
	if err != nil {
		return err
	}
	defer closeFD(fd)
	return unix.Fsync(fd)
}

// SetStat leaves owners alone, and sets no set-id bit: on the host they would be real.
func (n *shareNode) SetStat(change Change) error {
	if !n.place.writable(n.kind) {
		return unix.EROFS
	}
	if change.Size != nil {
		if err := n.truncate(*change.Size); err != nil {
			return err
		}
	}
	if change.Perm != nil && n.kind != unix.S_IFLNK {
		if err := n.share.own.chmod(n.fd, n.place.hostPerm(*change.Perm&(0o777|unix.S_ISVTX), n.kind)); err != nil {
			return err
		}
	}
	if change.setsTimes() {
		return n.share.own.setTimes(n.fd, change.times())
	}
	return nil
}
