//go:build linux

package workspace

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	uploadBufferBytes = 256 << 10
	maxPlacers        = 4
	// placerBatch keeps workers in different folders, each of which has one lock.
	placerBatch = 128
)

// The paths in this file have passed admitManifest, so they need no care about links.

func (u *baseUpload) openTree() (*os.File, error) {
	return os.Open(filepath.Join(u.dir, baseTreeName))
}

// layOut makes the folders and links, links the files that the previous base
// has, copies those that local has, and notes the others as missing.
func (u *baseUpload) layOut(previous *api.Manifest, previousDir string, local *localFolder) error {
	root := filepath.Join(u.dir, baseTreeName)
	if err := errors.Join(os.Mkdir(u.dir, 0o700), os.Mkdir(root, 0o700), os.Chmod(root, 0o755)); err != nil {
		return err
	}
	tree, err := u.openTree()
	if err != nil {
		return err
	}
	defer tree.Close()
	known := make(map[api.Text]*api.ManifestEntry, len(previous.Entries))
	for i := range previous.Entries {
		known[previous.Entries[i].Path] = &previous.Entries[i]
	}
	from := -1
	if source, err := os.Open(previousDir); err == nil {
		defer source.Close()
		from = int(source.Fd())
	}
	to := int(tree.Fd())
	for _, entry := range u.manifest.Entries {
		if entry.Type == api.EntryFile {
			continue
		}
		if err := makeFolderOrLink(to, entry); err != nil {
			return fmt.Errorf("making %q in the copy: %w", entry.Path, err)
		}
	}
	u.missing = placeFiles(u.manifest.Entries, func(entry *api.ManifestEntry) bool {
		name, old := string(entry.Path), known[entry.Path]
		return old != nil && old.SameFile(*entry) && unix.Linkat(from, name, to, name, 0) == nil || local.copyFile(to, entry)
	})
	return nil
}

// placeFiles calls place for each file, several at a time, and returns the
// indexes of those for which it failed, in order.
func placeFiles(entries []api.ManifestEntry, place func(*api.ManifestEntry) bool) (missing []int) {
	failed := make([]bool, len(entries))
	var taken atomic.Int64
	var workers sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0), maxPlacers) {
		workers.Go(func() {
			for {
				end := int(taken.Add(placerBatch))
				if end-placerBatch >= len(entries) {
					return
				}
				for i := end - placerBatch; i < min(end, len(entries)); i++ {
					failed[i] = entries[i].Type == api.EntryFile && !place(&entries[i])
				}
			}
		})
	}
	workers.Wait()
	for i := range failed {
		if failed[i] {
			missing = append(missing, i)
		}
	}
	return missing
}

func makeFolderOrLink(tree int, entry api.ManifestEntry) error {
	name := string(entry.Path)
	if entry.Type == api.EntryLink {
		if err := unix.Symlinkat(string(entry.Target), tree, name); err != nil {
			return err
		}
		return setEntryTime(tree, entry)
	}
	if err := unix.Mkdirat(tree, name, 0o700); err != nil {
		return err
	}
	return unix.Fchmodat(tree, name, entry.Mode, 0)
}

func setEntryTime(tree int, entry api.ManifestEntry) error {
	when := unix.NsecToTimespec(entry.MTimeNS)
	return unix.UtimesNanoAt(tree, string(entry.Path), []unix.Timespec{when, when}, unix.AT_SYMLINK_NOFOLLOW)
}

func (u *baseUpload) setFolderTimes() error {
	tree, err := u.openTree()
	if err != nil {
		return err
	}
	defer tree.Close()
	for _, entry := range u.manifest.Entries {
		if entry.Type != api.EntryDir {
			continue
		}
		if err := setEntryTime(int(tree.Fd()), entry); err != nil {
			return err
		}
	}
	return nil
}

// receive writes the missing files, and corrects the manifest for those that
// changed or went while the client was at work.
func (u *baseUpload) receive(content io.Reader) error {
	tree, err := u.openTree()
	if err != nil {
		return err
	}
	defer tree.Close()
	stream := bufio.NewReaderSize(content, uploadBufferBytes)
	gone := map[api.Text]bool{}
	for _, i := range u.missing {
		entry := &u.manifest.Entries[i]
		kept, err := receiveBaseFile(int(tree.Fd()), entry, stream)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return api.Errorf(api.Invalid, "the upload ended at %q, before all files were sent", entry.Path)
		}
		if err != nil {
			return fmt.Errorf("copying %q: %w", entry.Path, err)
		}
		if !kept || entry.Stamp == "" {
			u.manifest.Digest = "" // the base is not what the client described
		}
		if !kept {
			gone[entry.Path] = true
			u.manifest.LeftOut = append(u.manifest.LeftOut, entry.Path)
		}
	}
	if _, err := stream.ReadByte(); err == nil {
		return api.Errorf(api.Invalid, "the upload goes on after its last file")
	}
	u.manifest.Entries = slices.DeleteFunc(u.manifest.Entries, func(e api.ManifestEntry) bool { return gone[e.Path] })
	return nil
}

func receiveBaseFile(tree int, entry *api.ManifestEntry, stream *bufio.Reader) (kept bool, err error) {
	fd, err := unix.Openat(tree, string(entry.Path), unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return false, err
	}
	size, mark, err := receiveChunks(fd, stream)
	if err := errors.Join(err, unix.Fchmod(fd, entry.Mode), unix.Close(fd)); err != nil {
		return false, err
	}
	if mark == api.ContentGone {
		return false, unix.Unlinkat(tree, string(entry.Path), 0)
	}
	if mark == api.ContentChanged || size != entry.Size {
		entry.Size, entry.MTimeNS, entry.Stamp = size, time.Now().UnixNano(), ""
	}
	return true, setEntryTime(tree, *entry)
}

func receiveChunks(fd int, stream *bufio.Reader) (size int64, mark uint32, err error) {
	for {
		header, err := stream.Peek(4)
		if err != nil {
			return 0, 0, err
		}
		length := binary.BigEndian.Uint32(header)
		_, _ = stream.Discard(len(header))
		if length >= api.ContentGone {
			return size, length, nil
		}
		size += int64(length)
		for left := int64(length); left > 0; {
			data, err := stream.Peek(int(min(left, uploadBufferBytes)))
			if err != nil {
				return 0, 0, err
			}
			n, err := unix.Write(fd, data)
			if err != nil {
				return 0, 0, err
			}
			_, _ = stream.Discard(n)
			left -= int64(n)
		}
	}
}
