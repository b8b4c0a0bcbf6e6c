//go:build linux

package guest

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"syscall"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

// fileCall is a call about one file, with its path made absolute.
type fileCall struct {
	wire.File
	conn *wire.Conn
	user account
	*describer
}

func (a *Agent) dispatchFile(conn *wire.Conn, request wire.Request) error {
	if request.Watcher != nil {
		return a.watchers.dispatch(conn, request.Op, *request.Watcher)
	}
	do := map[wire.Op]func(*fileCall) error{
		wire.OpStat: (*fileCall).stat, wire.OpListDir: (*fileCall).list, wire.OpMakeDir: (*fileCall).makeDir,
		wire.OpMove: (*fileCall).move, wire.OpRemove: (*fileCall).remove, wire.OpReadFile: (*fileCall).read,
		wire.OpWriteFile: (*fileCall).write, wire.OpWatch: a.watchers.add,
	}[request.Op]
	if do == nil || request.File == nil {
		return tooOld()
	}
	user, err := a.knownAccount(request.File.User)
	if err != nil {
		return err
	}
	c := &fileCall{File: *request.File, conn: conn, user: user, describer: newDescriber(request.File.AttributePrefix)}
	c.Path = c.resolve(c.Path)
	return classify(do(c))
}

func (c *fileCall) resolve(name string) string {
	return path.Clean(wire.ResolvePath(name, c.user.home, c.user.home))
}

// classify gives a kind to what the kernel said.
func classify(err error) error {
	errno, ok := errors.AsType[syscall.Errno](err)
	if !ok {
		return err
	}
	switch errno {
	case syscall.ENOENT:
		return api.Errorf(api.NotFound, "%v", err)
	case syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG:
		return api.Errorf(api.Exhausted, "%v", err)
	case syscall.EIO, syscall.ENOMEM, syscall.EMFILE, syscall.ENFILE:
		return err
	}
	return api.Errorf(api.Invalid, "%v", err)
}

// missing is for lookups, where a path through a file names nothing.
func (c *fileCall) missing(err error) error {
	if errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ENOENT) {
		return api.Errorf(api.NotFound, "path '%s' does not exist", c.Path)
	}
	return err
}

func (c *fileCall) stat() error {
	entry, err := c.entry(c.Path)
	if err != nil {
		return c.missing(err)
	}
	return c.conn.SendJSON(wire.TypeReply, entry)
}

func (c *fileCall) wantFolder() error {
	info, err := os.Stat(c.Path)
	if err == nil && !info.IsDir() {
		return api.Errorf(api.Invalid, "path '%s' is not a directory", c.Path)
	}
	return c.missing(err)
}

func (c *fileCall) list() error {
	if err := c.wantFolder(); err != nil {
		return err
	}
	return sendSequence(c.conn, func(send func(any) error) error { return c.walk(c.Path, c.Depth, send) })
}

// walk follows no link, and passes over what has gone meanwhile.
func (c *fileCall) walk(folder string, depth int, send func(any) error) error {
	children, err := os.ReadDir(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, child := range children {
		entry, err := c.entry(path.Join(folder, child.Name()))
		if err != nil {
			continue
		}
		if err = send(entry); err == nil && depth > 1 && child.IsDir() {
			err = c.walk(entry.Path, depth-1, send)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *fileCall) makeDir() error {
	if c.wantFolder() == nil {
		return api.Errorf(api.Conflict, "directory '%s' already exists", c.Path)
	}
	if err := c.makeFolders(c.Path); err != nil {
		return err
	}
	return c.stat()
}

// makeFolders gives the user only those that it makes.
func (c *fileCall) makeFolders(folder string) error {
	info, err := os.Stat(folder)
	switch {
	case err == nil && info.IsDir():
		return nil
	case err == nil:
		return api.Errorf(api.Invalid, "path '%s' exists, and is not a directory", folder)
	case folder == "/":
		return err
	}
	if err := c.makeFolders(path.Dir(folder)); err != nil {
		return err
	}
	if err := os.Mkdir(folder, 0o755); errors.Is(err, fs.ErrExist) {
		return nil // another call was quicker
	} else if err != nil {
		return err
	}
	return os.Lchown(folder, int(c.user.uid), int(c.user.gid))
}

func (c *fileCall) move() error {
	if _, err := os.Lstat(c.Path); err != nil {
		return c.missing(err)
	}
	to := c.resolve(c.To)
	if err := c.makeFolders(path.Dir(to)); err != nil {
		return err
	}
	if err := os.Rename(c.Path, to); err != nil {
		return err
	}
	c.Path = to
	return c.stat()
}

func (c *fileCall) remove() error {
	if c.Path == "/" {
		return api.Errorf(api.Invalid, "the root directory cannot be removed")
	}
	if err := os.RemoveAll(c.Path); err != nil {
		return err
	}
	return c.conn.SendJSON(wire.TypeReply, nil)
}

// open refuses all but a plain file, since a pipe or a device could block or never end.
func (c *fileCall) open(flags int) (*os.File, fs.FileInfo, error) {
	file, err := os.OpenFile(c.Path, flags|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0o644)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	switch {
	case err != nil:
	case info.IsDir():
		err = api.Errorf(api.Invalid, "path '%s' is a directory", c.Path)
	case !info.Mode().IsRegular():
		err = api.Errorf(api.Invalid, "path '%s' is not a regular file", c.Path)
	default:
		return file, info, nil
	}
	return nil, nil, errors.Join(err, file.Close())
}

func (c *fileCall) read() error {
	file, info, err := c.open(os.O_RDONLY)
	if err != nil {
		return c.missing(err)
	}
	defer file.Close()
	entry := wire.Entry{Path: c.Path, Size: info.Size(), Mode: uint32(info.Mode()), Modified: modified(info)}
	if err := c.conn.SendJSON(wire.TypeReply, entry); err != nil {
		return err
	}
	frame, err := c.conn.Receive()
	if err != nil {
		return err
	}
	offset, err := frame.Number()
	if err == nil && offset > 0 {
		_, err = file.Seek(offset, io.SeekStart)
	}
	if err == nil {
		err = copyChunks(wire.DataWriter{Conn: c.conn}, file, min(max(info.Size(), firstReadSize), wire.ChunkSize))
	}
	if err != nil {
		return err
	}
	return c.conn.Send(wire.TypeEnd, nil)
}

// copyChunks hides a file's own ways to copy, which would use a small buffer.
func copyChunks(to io.Writer, from io.Reader, size int64) error {
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, size))
	return err
}

// write works in place, so that a file keeps its mode and its links.
func (c *fileCall) write() error {
	if err := c.makeFolders(path.Dir(c.Path)); err != nil {
		return err
	}
	file, info, err := c.open(os.O_WRONLY | os.O_CREATE)
	if err != nil {
		return err
	}
	defer file.Close()
	if owner, ok := info.Sys().(*syscall.Stat_t); ok && (owner.Uid != c.user.uid || owner.Gid != c.user.gid) {
		_ = file.Chown(int(c.user.uid), int(c.user.gid)) // some file systems have no owners
	}
	if err := c.replaceAttributes(c.Path, c.Attributes); err != nil {
		return err
	}
	if info.Size() > 0 {
		if err := file.Truncate(0); err != nil {
			return err
		}
	}
	if err := c.conn.SendJSON(wire.TypeReply, nil); err != nil {
		return err
	}
	if err := c.receiveInto(file); err != nil {
		return err
	}
	if err := file.Close(); err != nil {
		return err
	}
	return c.stat()
}

func (c *fileCall) receiveInto(file *os.File) error {
	for {
		frame, err := c.conn.Receive()
		switch {
		case err != nil || frame.Type == wire.TypeEnd:
			return err
		case frame.Type != wire.TypeData:
			return frame.Unexpected()
		}
		if _, err := file.Write(frame.Payload); err != nil {
			return err
		}
	}
}
