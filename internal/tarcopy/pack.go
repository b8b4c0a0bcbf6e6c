// Package tarcopy turns a file or folder into a tar stream and back, with the
// naming rules of cp, in constant memory. The agent and the host both use it.
package tarcopy

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

const bufferSize = 256 << 10

// Top is the name of the first entry when the slash-separated source is packed.
// It is "." for a source that stands for a folder's contents.
func Top(source string) string {
	if name := path.Base(source); name != "/" && name != ".." {
		return name
	}
	return "."
}

// Writer makes a stream that Unpack reads. Folders come before what they hold.
type Writer struct {
	buffer *bufio.Writer
	tar    *tar.Writer
	chunk  []byte
}

// NewWriter writes to w.
func NewWriter(w io.Writer) *Writer {
	buffer := bufio.NewWriterSize(w, bufferSize)
	return &Writer{buffer: buffer, tar: tar.NewWriter(buffer), chunk: make([]byte, bufferSize)}
}

// Entry is what a Writer records of a file.
type Entry struct {
	Name     string
	Type     byte  // a tar type flag
	Perm     int64 // as in st_mode
	Modified time.Time
	Target   string // of a link
	Size     int64  // of a regular file
}

// Add writes an entry, and for a regular file its content.
func (w *Writer) Add(entry Entry, content io.Reader) error {
	header := &tar.Header{
		Name: entry.Name, Typeflag: entry.Type, Mode: entry.Perm & 0o7777, ModTime: entry.Modified,
		Linkname: entry.Target, Size: entry.Size, Format: tar.FormatPAX,
	}
	if entry.Type == tar.TypeDir {
		header.Name += "/"
	}
	if err := w.tar.WriteHeader(header); err != nil || entry.Size == 0 {
		return err
	}
	n, err := io.CopyBuffer(w.tar, io.LimitReader(content, entry.Size), w.chunk)
	if err == nil && n < entry.Size {
		return api.Errorf(api.Conflict, "%s became shorter while it was copied", entry.Name)
	}
	return err
}

// Close completes the stream.
func (w *Writer) Close() error {
	if err := w.tar.Close(); err != nil {
		return err
	}
	return w.buffer.Flush()
}

// Pack writes source, and all below it, to w. Links are not followed, and
// sockets are left out.
func Pack(w io.Writer, source string) error {
	writer := NewWriter(w)
	if err := writer.addTree(source, Top(filepath.ToSlash(source))); err != nil {
		return Describe(err)
	}
	return writer.Close()
}

func (w *Writer) addTree(file, name string) error {
	info, err := os.Lstat(file)
	if err != nil || info.Mode()&fs.ModeSocket != 0 {
		return err
	}
	header, err := tar.FileInfoHeader(ownerless{info}, "")
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	entry := Entry{Name: name, Type: header.Typeflag, Perm: header.Mode, Modified: header.ModTime, Size: header.Size}
	switch entry.Type {
	case tar.TypeReg:
		return w.addFile(file, entry)
	case tar.TypeDir:
		return w.addFolder(file, entry)
	case tar.TypeSymlink:
		if entry.Target, err = os.Readlink(file); err != nil {
			return err
		}
	}
	return w.Add(entry, nil)
}

// ownerless spares package tar a look-up of the owner's name for every file.
type ownerless struct{ fs.FileInfo }

func (ownerless) Sys() any { return nil }

func (w *Writer) addFile(file string, entry Entry) error {
	content, err := os.Open(file)
	if err != nil {
		return err
	}
	defer content.Close()
	return w.Add(entry, content)
}

func (w *Writer) addFolder(folder string, entry Entry) error {
	children, err := os.ReadDir(folder)
	if err != nil {
		return err
	}
	if err := w.Add(entry, nil); err != nil {
		return err
	}
	// Not filepath.Join: cleaning "link/.." would name another folder.
	prefix := strings.TrimSuffix(folder, "/") + "/"
	for _, child := range children {
		if err := w.addTree(prefix+child.Name(), entry.Name+"/"+child.Name()); err != nil {
			return err
		}
	}
	return nil
}

// Describe gives a file system's error its kind, and drops the name of the system call.
func Describe(err error) error {
	if _, known := errors.AsType[*api.Error](err); known || err == nil {
		return err
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return describeAt(failure.Path, failure.Err)
	}
	return err
}

func describeAt(file string, err error) error {
	errno, ok := errors.AsType[syscall.Errno](err)
	if _, known := errors.AsType[*api.Error](err); known || !ok {
		return err
	}
	kind := api.Invalid
	switch {
	case errors.Is(errno, fs.ErrNotExist):
		kind = api.NotFound
	case errors.Is(errno, fs.ErrPermission), errno == syscall.EROFS:
		kind = api.Denied
	case errno == syscall.ENOSPC, errno == syscall.EDQUOT:
		kind = api.Exhausted
	}
	return api.Errorf(kind, "%s: %w", file, errno)
}
