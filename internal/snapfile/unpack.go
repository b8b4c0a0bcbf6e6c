//go:build linux

package snapfile

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// unpacker reads one layer. It only ever creates a new name in a folder that it
// has just made, so there is no link for it to follow.
type unpacker struct {
	*Reader
	owner uint32
	// links is a folder with one more name for each file that has several.
	links int
}

// Layer reads what Writer.Layer wrote into a new folder. After a failure, the caller removes that.
func (r *Reader) Layer(target layer.Source) error {
	parent, err := os.Open(filepath.Dir(target.Path))
	if err != nil {
		return err
	}
	defer parent.Close()
	linksDir, err := os.MkdirTemp(parent.Name(), "links")
	if err != nil {
		return err
	}
	defer os.RemoveAll(linksDir)
	links, err := os.Open(linksDir)
	if err != nil {
		return err
	}
	defer links.Close()
	var top node
	if _, err := r.Value(&top); err != nil {
		return err
	}
	if top.Type != typeFolder {
		return Damaged("a layer is not a folder")
	}
	top.Name = api.Text(filepath.Base(target.Path))
	return unpacker{r, target.Owner, int(links.Fd())}.entry(int(parent.Fd()), top, 0)
}

func (u unpacker) entry(dirfd int, n node, depth int) error {
	name := string(n.Name)
	if !layer.ValidName(name) || depth == 1 && name == layer.WorkDir {
		return Damaged("it has an entry named %.200q", name)
	}
	if err := u.Charge(blockBytes); err != nil {
		return err
	}
	link := strconv.FormatUint(n.Link, 10)
	switch n.Type {
	case typeWhiteout:
		return describeMaking(layer.Whiteout(dirfd, name))
	case typeHardLink:
		return describeMaking(unix.Linkat(u.links, link, dirfd, name, 0))
	}
	if err := u.make(dirfd, n, depth); err != nil {
		return err
	}
	if n.Link != 0 {
		if err := unix.Linkat(dirfd, name, u.links, link, 0); err != nil {
			return describeMaking(err)
		}
	}
	when := unix.Timespec{Sec: n.Seconds, Nsec: n.Nanos}
	return describeMaking(unix.UtimesNanoAt(dirfd, name, []unix.Timespec{when, when}, unix.AT_SYMLINK_NOFOLLOW))
}

var fileTypes = map[nodeType]uint32{typeFolder: unix.S_IFDIR, typeFile: unix.S_IFREG, typeSymlink: unix.S_IFLNK}

func (u unpacker) make(dirfd int, n node, depth int) error {
	attr := layer.Attr{UID: n.UID, GID: n.GID, Mode: fileTypes[n.Type] | n.Perm&0o7777}
	target := string(n.Target)
	switch {
	case attr.Type() == 0:
		return Damaged("it has an entry of type %.40q", n.Type)
	case attr.IsSymlink() && (target == "" || len(target) >= unix.PathMax || strings.Contains(target, "\x00")):
		return Damaged("a link in it has no valid target")
	case attr.IsDir() && (n.Link != 0 || depth > maxDepth):
		return Damaged("its folders do not make a tree of a possible depth")
	}
	fd, err := layer.Make(dirfd, string(n.Name), attr, target, u.owner)
	if err != nil {
		return describeMaking(err)
	}
	file := os.NewFile(uintptr(fd), string(n.Name))
	defer file.Close()
	if err := setXattrs(fd, n); err != nil {
		return err
	}
	if attr.IsDir() {
		return u.fill(fd, n.Opaque, depth)
	}
	if attr.IsRegular() {
		_, err = u.content(file)
	}
	return err
}

func setXattrs(fd int, n node) error {
	if len(n.Xattrs) == 0 {
		return nil
	}
	xattrs := layer.Xattrs{}
	for _, each := range n.Xattrs {
		if n.Type == typeSymlink || !layer.KeepsXattr(string(each.Name)) {
			return Damaged("it has an attribute that no layer holds")
		}
		xattrs[string(each.Name)] = string(each.Value)
	}
	return describeMaking(layer.SetXattrs(fd, xattrs))
}

func (u unpacker) fill(fd int, opaque bool, depth int) error {
	if opaque {
		if err := layer.SetOpaque(fd); err != nil {
			return describeMaking(err)
		}
	}
	for {
		var n node
		if _, err := u.Value(&n); err != nil || n.Type == typeEnd {
			return err
		}
		if err := u.entry(fd, n, depth+1); err != nil {
			return err
		}
	}
}

// describeMaking tells the file's faults from the disk's.
func describeMaking(err error) error {
	errno, _ := errors.AsType[unix.Errno](err)
	switch {
	case errno == unix.ENOSPC || errno == unix.EDQUOT:
		return api.Errorf(api.Exhausted, "the snapshot does not fit on Paddock's disk: %w", errno).
			WithHint("Nothing was imported. `paddock prune` may free some space.")
	case slices.Contains([]unix.Errno{unix.EEXIST, unix.ENOENT, unix.EINVAL, unix.ENAMETOOLONG, unix.EMLINK, unix.EFBIG}, errno):
		return Damaged("an entry in it cannot be made: %w", errno)
	}
	return err
}
