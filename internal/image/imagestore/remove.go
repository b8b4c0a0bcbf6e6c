//go:build linux

package imagestore

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// Remove takes a name away. With its last name, or by its digest, the image
// goes too, unless it is in use.
func (s *Store) Remove(ref string) error {
	if err := s.forget(ref); err != nil {
		return err
	}
	_, err := s.collect(false, false)
	return err
}

func (s *Store) forget(ref string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	digest, name, err := s.find(ref)
	if err != nil {
		return err
	}
	if name != "" && len(s.namesOf(digest)) > 1 {
		return s.change(func(next *index) { delete(next.Names, name) })
	}
	if users := slices.Sorted(slices.Values(s.Users()[digest])); len(users) > 0 {
		return api.Errorf(api.Conflict, "image %s is in use by %.300s", ref, strings.Join(users, ", ")).
			WithHint("Remove those first, or move a sandbox to another image with `paddock image switch`.")
	}
	return s.change(func(next *index) {
		delete(next.Images, digest)
		maps.DeleteFunc(next.Names, func(_, target string) bool { return target == digest })
	})
}

// Pruned is what Prune has freed, or would.
type Pruned struct {
	Images []string // digests
	Bytes  int64
}

// Prune removes the images that have neither a name nor a user, and all blobs
// and layers that nothing refers to. It is safe beside any other call.
func (s *Store) Prune(dryRun bool) (Pruned, error) { return s.collect(true, dryRun) }

func (s *Store) collect(nameless, dryRun bool) (pruned Pruned, err error) {
	rubbish, err := s.TempDir()
	if err != nil {
		rubbish = s.path(tmpDir) // removing is how a full disk is emptied
	}
	var paths []string
	s.mu.Lock()
	pruned.Images, paths, err = s.unused(nameless)
	if err == nil && !dryRun {
		paths, err = s.moveAway(pruned.Images, paths, rubbish)
	}
	s.mu.Unlock()
	for _, path := range paths {
		pruned.Bytes += sizeOf(path)
		if !dryRun {
			err = errors.Join(err, layer.RemoveAll(path))
		}
	}
	if rubbish != s.path(tmpDir) {
		err = errors.Join(err, os.Remove(rubbish))
	}
	return pruned, err
}

// unused lists the images that can go, and the files that nothing else needs. The caller holds mu.
func (s *Store) unused(nameless bool) (digests, paths []string, err error) {
	needed, users := maps.Clone(s.pins), s.Users()
	for _, digest := range slices.Sorted(maps.Keys(s.index.Images)) {
		held := s.pins[filepath.Join(blobsDir, hexOf(digest))] > 0
		if nameless && !held && len(users[digest]) == 0 && len(s.namesOf(digest)) == 0 {
			digests = append(digests, digest)
			continue
		}
		img, err := s.load(digest)
		if err != nil {
			return nil, nil, err
		}
		for _, file := range img.files() {
			needed[file]++
		}
	}
	for _, dir := range []string{blobsDir, layersDir, setupDir} {
		entries, err := os.ReadDir(s.path(dir))
		if err != nil {
			return nil, nil, err
		}
		for _, entry := range entries {
			if file := filepath.Join(dir, entry.Name()); needed[file] == 0 {
				paths = append(paths, s.path(file))
			}
		}
	}
	return digests, paths, nil
}

// moveAway takes files out of the store at once, so that none is ever seen half removed.
func (s *Store) moveAway(digests, paths []string, rubbish string) (moved []string, err error) {
	if len(digests) > 0 {
		err = s.change(func(next *index) {
			maps.DeleteFunc(next.Images, func(digest string, _ record) bool { return slices.Contains(digests, digest) })
		})
	}
	for i := 0; err == nil && i < len(paths); i++ {
		to := filepath.Join(rubbish, "gone-"+strconv.Itoa(i))
		if err = os.Rename(paths[i], to); err == nil {
			moved = append(moved, to)
		}
	}
	return moved, err
}

// sizeOf counts a file once, however many names it has.
func sizeOf(path string) (total int64) {
	seen := map[uint64]bool{}
	_ = filepath.WalkDir(path, func(file string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var st unix.Stat_t
			if unix.Lstat(file, &st) == nil && !seen[st.Ino] {
				total, seen[st.Ino] = total+st.Size, true
			}
		}
		return nil
	})
	return total
}

// Discard removes an image that was made in passing, unless it has a name or a user by now.
func (s *Store) Discard(digest string) {
	s.mu.Lock()
	unwanted := len(s.namesOf(digest)) == 0 && len(s.Users()[digest]) == 0
	if unwanted {
		_ = s.change(func(next *index) { delete(next.Images, digest) }) // or else Prune will
	}
	s.mu.Unlock()
	if unwanted {
		_, _ = s.collect(false, false)
	}
}
