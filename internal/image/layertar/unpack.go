//go:build linux

// Package layertar converts between the tar form of an OCI layer and the folder
// form of package layer. Neither direction needs root or trusts its input.
package layertar

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
	xattrPrefix    = "SCHILY.xattr."
	// nameCost is what each name counts for against the limit, as on a sandbox's disk.
	nameCost = 4096
	top      = 0
)

// ErrTooLarge means that a layer would expand past the limit.
var ErrTooLarge = errors.New("it expands past the limit")

type unpacker struct {
	cursor
	buffer []byte
}

// Unpack writes a layer into the empty folder dir. Lower are the layers that it
// will lie on, topmost first. It returns what the layer counts for against limit.
func Unpack(archive io.Reader, dir string, lower []string, limit int64) (size int64, err error) {
	sources := []layer.Source{{Path: dir}}
	for _, below := range lower {
		sources = append(sources, layer.Source{Path: below})
	}
	root, err := layer.Open(sources...)
	if err != nil {
		return 0, err
	}
	u := &unpacker{cursor: cursor{frames: []frame{{dir: root}}, room: limit}, buffer: make([]byte, 256<<10)}
	defer root.Close()
	defer u.leave(0)
	for reader := tar.NewReader(archive); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return limit - u.room, nil
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return 0, api.Errorf(api.Invalid, "not a whole tar archive: %w", err)
		}
		if err := u.add(header, reader); errors.Is(err, io.ErrUnexpectedEOF) {
			return 0, api.Errorf(api.Invalid, "the archive is cut short in %.200q", header.Name).WithHint("Fetch or save the image again.")
		} else if err != nil {
			return 0, api.Errorf(kindOf(err), "%.200q: %w", header.Name, err)
		}
	}
}

func kindOf(err error) api.Kind {
	if errors.Is(err, ErrTooLarge) || errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return api.Exhausted
	}
	return api.Invalid
}

func cleanName(name string) (string, error) {
	name = path.Clean(strings.TrimLeft(name, "/"))
	if name == ".." || strings.HasPrefix(name, "../") {
		return "", errors.New("the path leads out of the image")
	}
	return name, nil
}

func (u *unpacker) add(header *tar.Header, content io.Reader) error {
	if err := u.pay(nameCost); err != nil || header.Typeflag == tar.TypeXGlobalHeader {
		return err
	}
	full, err := cleanName(header.Name)
	if err != nil || full == "." {
		return err
	}
	folder, name := path.Split(full)
	if strings.Contains("/"+folder, "/"+whiteoutPrefix) {
		return nil // AUFS's own records
	}
	if header.Typeflag == tar.TypeLink && !strings.HasPrefix(name, whiteoutPrefix) {
		return u.link(folder, name, header.Linkname)
	}
	dir, err := u.enter(folder)
	switch {
	case err != nil:
		return err
	case name == opaqueMarker:
		return u.hideAllBelow(dir)
	case strings.HasPrefix(name, whiteoutPrefix):
		return hideBelow(dir, name[len(whiteoutPrefix):])
	}
	return u.create(dir, name, header, content)
}

func (u *unpacker) create(dir *layer.Dir, name string, header *tar.Header, content io.Reader) error {
	if header.Uid < 0 || header.Gid < 0 || int64(max(header.Uid, header.Gid)) >= math.MaxUint32 {
		return errors.New("its owner is out of range")
	}
	n := node{
		Attr:   layer.Attr{UID: uint32(header.Uid), GID: uint32(header.Gid), Mode: uint32(header.Mode & 0o7777)},
		xattrs: xattrsOf(header), mtime: unix.Timespec{Sec: header.ModTime.Unix(), Nsec: int64(header.ModTime.Nanosecond())},
	}
	switch header.Typeflag {
	case tar.TypeDir:
		n.Mode |= unix.S_IFDIR
	case tar.TypeSymlink:
		n.Mode, n.target, n.xattrs = unix.S_IFLNK|0o777, header.Linkname, nil
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		n.Mode, n.content = n.Mode|unix.S_IFREG, content
		if err := u.pay(header.Size); err != nil {
			return err
		}
	case tar.TypeChar, tar.TypeBlock, tar.TypeFifo:
		// A disk holds none of these, but each still replaces what had its name.
		if err := layer.RemoveAllAt(dir.FD(top), name); err != nil {
			return err
		}
		return hideBelow(dir, name)
	default:
		return fmt.Errorf("it has the unknown type %q", header.Typeflag)
	}
	return n.put(dir.FD(top), name, u.buffer)
}

func xattrsOf(header *tar.Header) (xattrs layer.Xattrs) {
	for key, value := range header.PAXRecords {
		if name, ok := strings.CutPrefix(key, xattrPrefix); ok && layer.KeepsXattr(name) {
			if xattrs == nil {
				xattrs = layer.Xattrs{}
			}
			xattrs[name] = value
		}
	}
	return xattrs
}

// hideBelow deletes what the lower layers have by that name. What this layer has stays.
func hideBelow(dir *layer.Dir, name string) error {
	if _, err := dir.LookupFrom(top+1, name); errors.Is(err, unix.ENOENT) {
		return nil
	} else if err != nil {
		return err
	}
	if err := layer.Whiteout(dir.FD(top), name); !errors.Is(err, unix.EEXIST) {
		return err
	}
	fd, err := openDir(dir.FD(top), name)
	if errors.Is(err, unix.ENOTDIR) {
		return nil
	}
	if err != nil {
		return err
	}
	return errors.Join(layer.SetOpaque(fd), unix.Close(fd))
}

func (u *unpacker) hideAllBelow(dir *layer.Dir) error {
	if len(u.frames) > 1 {
		for level := top + 1; level < dir.Levels(); level++ {
			dir.SetFD(level, -1)
		}
		return layer.SetOpaque(dir.FD(top))
	}
	// A layer's root cannot be opaque.
	entries, err := dir.List()
	for i := 0; err == nil && i < len(entries); i++ {
		err = hideBelow(dir, entries[i].Name)
	}
	return err
}

// link makes a hard link. A file of a lower layer is first copied into this one.
func (u *unpacker) link(folder, name, target string) error {
	target, err := cleanName(target)
	if err != nil {
		return err
	}
	targetFolder, targetName := path.Split(target)
	from, err := u.enter(targetFolder)
	if err != nil {
		return err
	}
	entry, err := from.Lookup(targetName)
	if errors.Is(err, unix.ENOENT) && strings.HasPrefix(target, "dev/") {
		return nil // a second name for a device, which was left out
	}
	if err == nil && entry.IsDir() {
		err = unix.EISDIR
	}
	if err == nil && entry.Level != top {
		err = u.copyUp(from, entry)
	}
	if err != nil {
		return fmt.Errorf("linking to %.200q: %w", target, err)
	}
	fromFD, err := unix.FcntlInt(uintptr(from.FD(top)), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fromFD) }()
	realTarget := u.pathOf(targetName)
	to, err := u.enter(folder)
	if err != nil || u.pathOf(name) == realTarget {
		return err
	}
	if err := layer.RemoveAllAt(to.FD(top), name); err != nil {
		return err
	}
	return unix.Linkat(fromFD, targetName, to.FD(top), name, 0)
}

// node is a file, folder or link that is about to be written.
type node struct {
	layer.Attr
	xattrs  layer.Xattrs
	mtime   unix.Timespec
	target  string
	content io.Reader
}

// put replaces what this layer has by that name. A folder over a folder keeps its content.
func (n node) put(dirfd int, name string, buffer []byte) error {
	fd, err := layer.Make(dirfd, name, n.Attr, n.target, 0)
	if errors.Is(err, unix.EEXIST) {
		fd, err = n.replace(dirfd, name)
	}
	if err != nil {
		return err
	}
	if len(n.xattrs) > 0 {
		if err = layer.SetXattrs(fd, n.xattrs); errors.Is(err, unix.ENOSPC) {
			err = fmt.Errorf("no room for its extended attributes, which may take %d bytes", layer.MaxXattrBytes)
		}
	}
	if err == nil && n.content != nil {
		_, err = io.CopyBuffer(descriptor(fd), struct{ io.Reader }{n.content}, buffer)
	}
	if err = errors.Join(err, unix.Close(fd)); err != nil {
		return err
	}
	return unix.UtimesNanoAt(dirfd, name, []unix.Timespec{n.mtime, n.mtime}, unix.AT_SYMLINK_NOFOLLOW)
}

func (n node) replace(dirfd int, name string) (fd int, err error) {
	if n.IsDir() {
		if fd, err = openDir(dirfd, name); err == nil {
			return closeOnError(fd, errors.Join(layer.SetAttr(fd, n.Attr, 0), layer.SetXattrs(fd, nil)))
		}
	}
	if err := layer.RemoveAllAt(dirfd, name); err != nil {
		return -1, err
	}
	if fd, err = layer.Make(dirfd, name, n.Attr, n.target, 0); err != nil || !n.IsDir() {
		return fd, err
	}
	return closeOnError(fd, layer.SetOpaque(fd)) // what it replaces hid the layers below
}

func closeOnError(fd int, err error) (int, error) {
	if err != nil {
		return -1, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

func openDir(dirfd int, name string) (int, error) {
	return unix.Openat(dirfd, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// descriptor writes without package os, whose poller costs several system calls a file.
type descriptor int

func (fd descriptor) Write(data []byte) (written int, err error) {
	for written < len(data) {
		n, err := unix.Write(int(fd), data[written:])
		if err != nil && !errors.Is(err, unix.EINTR) {
			return written, os.NewSyscallError("write", err)
		}
		written += max(n, 0)
	}
	return written, nil
}
