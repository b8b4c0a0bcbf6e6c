//go:build linux

package build

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"io"
	"path"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

const maxZstdWindow = 128 << 20

// decompress knows a format by its first bytes, whatever the file is called.
func decompress(packed io.Reader) (io.ReadCloser, error) {
	in := bufio.NewReaderSize(packed, 64<<10)
	switch start, _ := in.Peek(6); {
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		return gzip.NewReader(in)
	case bytes.HasPrefix(start, []byte("BZh")):
		return io.NopCloser(bzip2.NewReader(in)), nil
	case bytes.HasPrefix(start, []byte("\xfd7zXZ\x00")):
		plain, err := xz.NewReader(in)
		return io.NopCloser(plain), err
	case bytes.HasPrefix(start, []byte("\x28\xb5\x2f\xfd")):
		plain, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, err
		}
		return plain.IOReadCloser(), nil
	}
	return io.NopCloser(in), nil
}

// errNoArchive means that nothing has been written.
var errNoArchive = errors.New("it is not a tar archive")

func (c *copier) unpackIfArchive(dir *layer.Dir, entry layer.Entry, dest string) (unpacked bool, err error) {
	file, err := dir.OpenFile(entry)
	if err != nil {
		return false, err
	}
	defer file.Close()
	switch err := c.unpackArchive(file, dest); {
	case errors.Is(err, errNoArchive):
		return false, nil
	case err != nil:
		return false, api.Errorf(api.Invalid, "unpacking %.200q: %w", entry.Name, err)
	}
	return true, nil
}

func (c *copier) unpackArchive(packed io.Reader, dest string) error {
	plain, err := decompress(packed)
	if err != nil {
		return errNoArchive
	}
	defer plain.Close()
	archive := tar.NewReader(io.TeeReader(plain, c.expanded))
	for first := true; ; first = false {
		h, err := archive.Next()
		switch {
		case errors.Is(err, tar.ErrInsecurePath), err == nil:
		case api.IsKind(err, api.Exhausted):
			return err
		case first:
			return errNoArchive
		case errors.Is(err, io.EOF):
			return nil
		default:
			return err
		}
		if err := c.unpackEntry(h, archive, dest); err != nil {
			return err
		}
	}
}

func (c *copier) unpackEntry(found *tar.Header, content io.Reader, dest string) error {
	if max(len(found.Name), len(found.Linkname)) > unix.PathMax {
		return api.Errorf(api.Invalid, "its entry %.200q has too long a name or link", found.Name)
	}
	h := &tar.Header{Typeflag: found.Typeflag, Mode: found.Mode & 0o7777, Uid: found.Uid, Gid: found.Gid, ModTime: found.ModTime}
	for key, value := range found.PAXRecords {
		if strings.HasPrefix(key, "SCHILY.xattr.") {
			put(&h.PAXRecords, key, value)
		}
	}
	at, err := c.placeInArchive(dest, found.Name)
	if err != nil || at == dest {
		return errors.Join(err, c.makeFolders(dest, c.maker()))
	}
	if err := c.makeFolders(path.Dir(at), c.maker()); err != nil {
		return err
	}
	switch found.Typeflag {
	case tar.TypeDir:
		_, err := c.putFolder(at, h)
		return err
	case tar.TypeSymlink:
		h.Linkname = found.Linkname
	case tar.TypeLink:
		first, err := c.placeInArchive(dest, found.Linkname)
		if h.Linkname = strings.TrimPrefix(first, "/"); err != nil {
			return err
		}
	case tar.TypeReg, tar.TypeGNUSparse:
		h.Typeflag, h.Size = tar.TypeReg, found.Size
	default:
		return nil // a disk holds no devices or pipes
	}
	return c.put(at, h, content)
}

// placeInArchive returns where one of an archive's names goes.
func (c *copier) placeInArchive(dest, name string) (string, error) {
	clean := path.Clean(strings.TrimLeft(name, "/"))
	if clean == ".." || strings.HasPrefix(clean, "../") {
		return "", api.Errorf(api.Invalid, "its entry %.200q leads out of the destination", name)
	}
	folder, err := c.resolve(path.Join(dest, path.Dir(clean)))
	return path.Join(folder, path.Base(clean)), err
}
