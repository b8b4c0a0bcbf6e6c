package tarcopy

import (
	"archive/tar"
	"bufio"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/dotgit"
)

const maxNameBytes = 4096

// Options says how to unpack. The zero value is the one for a hostile stream.
type Options struct {
	// Top is as in api.ArchiveRequest. No entry may lie outside it.
	Top string
	// Trusted keeps set-id bits, hard links and .git, and follows a destination
	// that is a link.
	Trusted bool
	// WithGit keeps .git in a stream that is not trusted.
	WithGit bool
}

// Unpack writes a tar stream to dest, and reads it to its end. Whatever the
// stream holds, nothing is written outside dest or through a link, and no device
// or pipe is made. A file that exists is replaced whole or not at all.
func Unpack(stream io.Reader, dest string, options Options) (api.CopyResult, error) {
	u := &unpacker{options: options, dest: dest, chunk: make([]byte, bufferSize)}
	buffered := bufio.NewReaderSize(stream, bufferSize)
	err := u.unpack(tar.NewReader(buffered))
	if left := u.folders.close(); err == nil {
		err = left
	}
	if err == nil {
		// A sender reports failure at the end of the stream. Padding is never long.
		_, err = io.Copy(io.Discard, io.LimitReader(buffered, 1<<20))
	}
	return u.result, Describe(err)
}

type unpacker struct {
	options Options
	dest    string
	// rename is the name in the base folder that stands for options.Top, if that is not its own.
	rename  string
	folders folderStack
	chunk   []byte
	result  api.CopyResult
}

func (u *unpacker) unpack(archive *tar.Reader) error {
	for {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, tar.ErrHeader):
			return api.Errorf(api.Invalid, "the stream is not a tar archive")
		case err != nil:
			return err
		case header.Typeflag == tar.TypeXGlobalHeader:
			continue
		}
		if u.folders == nil {
			if err := u.openBase(header.Typeflag == tar.TypeDir); err != nil {
				return err
			}
		}
		parts, err := u.place(header.Name)
		if err != nil {
			return err
		}
		if err := u.add(parts, header, archive); err != nil {
			return describeAt(filepath.Join(u.folders[0].root.Name(), filepath.Join(parts...)), err)
		}
	}
}

func (u *unpacker) hasTop() bool { return u.options.Top != "" && u.options.Top != "." }

// openBase opens the folder that will hold the top entry.
func (u *unpacker) openBase(topIsFolder bool) error {
	dest := u.dest
	if info, err := os.Lstat(dest); err == nil && info.Mode()&fs.ModeSymlink != 0 {
		if !u.options.Trusted {
			// An earlier copy from the same guest may have put it there.
			return api.Errorf(api.Denied, "%s is a symbolic link", dest).
				WithHint("Name the place it leads to, or add a final / if that is a folder.")
		}
		if dest, err = filepath.EvalSymlinks(dest); err != nil {
			return err
		}
	}
	info, err := os.Stat(dest)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case err == nil && info.IsDir():
	case !u.hasTop():
		if err := os.MkdirAll(dest, 0o777); err != nil {
			return err
		}
	case !topIsFolder && os.IsPathSeparator(dest[len(dest)-1]):
		return api.Errorf(api.NotFound, "%s: no such folder", dest)
	default:
		dest, u.rename = filepath.Split(strings.TrimRight(filepath.FromSlash(dest), string(filepath.Separator)))
		dest += "."
	}
	root, err := os.OpenRoot(dest)
	if err != nil {
		return describeAt(filepath.Clean(dest), err)
	}
	u.folders = folderStack{{root: root}}
	return nil
}

// place turns an entry's name into the elements of a path below the base folder.
func (u *unpacker) place(name string) ([]string, error) {
	parts := slices.DeleteFunc(strings.Split(name, "/"), func(part string) bool { return part == "" || part == "." })
	unsafe := func(part string) bool { return !filepath.IsLocal(part) || filepath.Base(part) != part }
	if len(name) > maxNameBytes {
		return nil, api.Errorf(api.Invalid, "the archive holds a path longer than %d bytes", maxNameBytes)
	}
	if strings.HasPrefix(name, "/") || slices.ContainsFunc(parts, unsafe) ||
		u.hasTop() && (len(parts) == 0 || parts[0] != u.options.Top) {
		return nil, api.Errorf(api.Denied, "the archive holds %q, which is outside what was asked for", name)
	}
	if u.rename != "" {
		parts[0] = u.rename
	}
	return parts, nil
}

func (u *unpacker) add(parts []string, header *tar.Header, content io.Reader) error {
	switch {
	case len(parts) == 0:
		return nil // the base folder keeps its own mode
	case u.isWithheldGit(parts):
		u.result.SkippedGit++
		return nil
	case header.Typeflag == tar.TypeDir:
		return u.folders.add(parts, u.mode(header), header.ModTime)
	case header.Typeflag == tar.TypeReg, header.Typeflag == tar.TypeGNUSparse:
		return u.replace(parts, func(folder *os.Root, name string) error { return u.writeFile(folder, name, header, content) })
	case header.Typeflag == tar.TypeSymlink:
		return u.replace(parts, func(folder *os.Root, name string) error { return folder.Symlink(header.Linkname, name) })
	case header.Typeflag == tar.TypeLink && u.options.Trusted:
		return u.addHardLink(parts, header.Linkname)
	default:
		u.result.SkippedSpecial++
		return nil
	}
}

func (u *unpacker) isWithheldGit(parts []string) bool {
	if u.rename != "" {
		parts = parts[1:] // the user chose that name
	}
	return !u.options.Trusted && !u.options.WithGit && slices.ContainsFunc(parts, dotgit.IsName)
}

func (u *unpacker) mode(header *tar.Header) fs.FileMode {
	keep := fs.ModePerm | fs.ModeSticky
	if u.options.Trusted {
		keep |= fs.ModeSetuid | fs.ModeSetgid
	}
	return header.FileInfo().Mode() & keep
}

// replace has create make a new file, and puts that in the place of any old one.
// Nothing that exists is opened, so no link, hard or symbolic, is written through.
func (u *unpacker) replace(parts []string, create func(folder *os.Root, name string) error) error {
	folder, err := u.folders.enter(parts[:len(parts)-1])
	if err != nil {
		return err
	}
	name := parts[len(parts)-1]
	if err = create(folder, name); errors.Is(err, fs.ErrExist) {
		err = replaceExisting(folder, name, create)
	}
	if err == nil {
		u.result.Files++
	}
	return err
}

func replaceExisting(folder *os.Root, name string, create func(folder *os.Root, name string) error) error {
	old, err := folder.Lstat(name)
	if err != nil {
		return err
	}
	if old.Mode().Type()&^fs.ModeSymlink != 0 {
		return api.Errorf(api.Conflict, "%s is a folder or a special file, and a file cannot replace it", filepath.Join(folder.Name(), name))
	}
	temporary := ".paddock-" + rand.Text()
	if err := create(folder, temporary); err != nil {
		return err
	}
	// This is left over on failure, and when both names were links to one file.
	defer func() { _ = folder.Remove(temporary) }()
	return folder.Rename(temporary, name)
}

func (u *unpacker) writeFile(folder *os.Root, name string, header *tar.Header, content io.Reader) error {
	file, err := folder.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	// Hiding ReadFrom makes the copy use our buffer instead of a new one.
	n, err := io.CopyBuffer(struct{ io.Writer }{file}, content, u.chunk)
	if err == nil {
		err = file.Chmod(u.mode(header))
	}
	if closeErr := file.Close(); err == nil {
		err = closeErr
	}
	if err != nil {
		_ = folder.Remove(name)
		return err
	}
	u.result.Bytes += n
	return folder.Chtimes(name, header.ModTime, header.ModTime)
}

func (u *unpacker) addHardLink(parts []string, targetName string) error {
	target, err := u.place(targetName)
	if err != nil {
		return err
	}
	return u.replace(parts, func(_ *os.Root, name string) error {
		return u.folders[0].root.Link(filepath.Join(target...), filepath.Join(filepath.Join(parts[:len(parts)-1]...), name))
	})
}
