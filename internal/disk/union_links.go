//go:build linux

package disk

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/layer"
)

// The names of one file in an image's layer are one file to the guest too. Its
// kernel may then write through any of them, so all are copied up together.

// isLinked reports whether st is the status of an image's file with several names.
func (fs *union) isLinked(level int, st *unix.Stat_t) bool {
	return st.Nlink > 1 && st.Mode&unix.S_IFMT == unix.S_IFREG && level < fs.bottom && level >= fs.bottom-fs.imageLevels
}

func linkedIno(st *unix.Stat_t) uint64 {
	return hashName(st.Ino*0x9e3779b97f4a7c15, "linked")&(lowerInoBit-1) | lowerInoBit
}

// pathsOf returns all names of a linked file. The first call for a layer reads all its folders.
func (fs *union) pathsOf(level int, ino uint64) ([][]string, error) {
	height := fs.bottom - level
	if fs.links[height] == nil {
		found := map[uint64][][]string{}
		if err := findLinks(fs.root.dir.FD(level), nil, found); err != nil {
			return nil, err
		}
		fs.links[height] = found
	}
	return fs.links[height][ino], nil
}

func findLinks(dirfd int, path []string, found map[uint64][][]string) error {
	names, err := layer.Names(dirfd)
	if err != nil {
		return err
	}
	for _, name := range names {
		var st unix.Stat_t
		if err := unix.Fstatat(dirfd, name, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return err
		}
		if st.Mode&unix.S_IFMT != unix.S_IFDIR {
			if st.Nlink > 1 {
				found[st.Ino] = append(found[st.Ino], append(slices.Clone(path), name))
			}
			continue
		}
		fd, err := unix.Openat(dirfd, name, unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err == nil {
			err = findLinks(fd, append(path, name), found)
		}
		if closeFD(fd); err != nil {
			return err
		}
	}
	return nil
}

// walk returns a new reference to the node at a path.
func (fs *union) walk(path []string) (*unionNode, error) {
	n := fs.root
	n.refs++
	for _, name := range path {
		child, _, err := n.child(name)
		if n.unref(); err != nil {
			return nil, err
		}
		n = child
	}
	return n, nil
}

// twins returns a reference to each node of the same linked file, the node
// included. Those that still have a name come first.
func (n *unionNode) twins(hostIno uint64) (twins []*unionNode, err error) {
	paths, err := n.fs.pathsOf(n.level, hostIno)
	for i := 0; err == nil && i < len(paths); i++ {
		var twin *unionNode
		switch twin, err = n.fs.walk(paths[i]); {
		case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENOTDIR):
			err = nil
		case err != nil:
		case twin.level == n.level && twin.ino == n.ino:
			twins = append(twins, twin)
		default:
			twin.unref()
		}
	}
	for orphan := range n.fs.orphans {
		if orphan.level == n.level && orphan.ino == n.ino {
			orphan.refs++
			twins = append(twins, orphan)
		}
	}
	return twins, err
}

func (n *unionNode) copyUpLinked(st *unix.Stat_t) error {
	twins, err := n.twins(st.Ino)
	defer func() {
		for _, twin := range twins {
			twin.unref()
		}
	}()
	if err != nil {
		return err
	}
	if !slices.Contains(twins, n) || twins[0].removed {
		return n.copyUpAlone(st)
	}
	for _, twin := range twins {
		if !twin.removed {
			if err := twin.parent.copyUp(true); err != nil {
				return err
			}
		}
	}
	// All names are paid for first, so that a full disk does not part them.
	unpaid := int64(len(twins)-1) * BlockSize
	if err := n.fs.quota.reserve(unpaid); err != nil {
		return err
	}
	err = twins[0].copyUpAlone(st)
	for i := 1; err == nil && i < len(twins); i++ {
		if err = twins[i].linkTo(twins[0]); err == nil {
			unpaid -= BlockSize
		}
	}
	n.fs.quota.add(-unpaid)
	return err
}

// linkTo makes the node another name of a copy in the top layer.
func (n *unionNode) linkTo(copied *unionNode) error {
	fs, staged := n.fs, n.fs.workName()
	fd, err := copied.openFD(unix.O_RDWR)
	if err != nil {
		return err
	}
	var st unix.Stat_t
	if err = fs.own.link(fd, fs.work, staged); err == nil {
		err = unix.Fstat(fd, &st)
	}
	if err == nil {
		err = n.publishCopy(staged)
	}
	if err != nil {
		closeFD(fd)
		_ = layer.RemoveAllAt(fs.work, staged)
		return err
	}
	n.adoptCopy(fd, copied.attr, &st)
	return nil
}
