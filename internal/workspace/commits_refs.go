//go:build linux

package workspace

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"sort"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// The guest wrote the refs, so there are bounds on what is read of them.
const (
	maxLooseRefs       = 20_000
	maxRefDepth        = 32
	maxLooseRefBytes   = 4 << 10
	maxPackedRefsBytes = 64 << 20
)

// errUnreadableRefs counts as new work, which is the safe side.
var errUnreadableRefs = errors.New("the refs are too many, or in an unknown form")

// refReader gathers the refs that can hold a guest's own work.
type refReader struct {
	ids   map[string]string
	files int
}

// guestRefs maps names to objects. It returns none if there is no such git directory.
func (c Copy) guestRefs(gitDir string) (map[string]string, error) {
	root, err := c.Open()
	if errors.Is(err, unix.ENOENT) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer root.Close()
	r := &refReader{ids: map[string]string{}}
	err = inGuestFolder(root, gitDir, r.readGitDir)
	return r.ids, err
}

// inGuestFolder calls use if there is such a folder below dir.
func inGuestFolder(dir *layer.Dir, name string, use func(*layer.Dir) error) error {
	first, rest, _ := strings.Cut(name, "/")
	child, err := dir.OpenDir(first)
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	if err != nil {
		return err
	}
	defer child.Close()
	if rest == "" {
		return use(child)
	}
	return inGuestFolder(child, rest, use)
}

func (r *refReader) readGitDir(dir *layer.Dir) error {
	if _, err := dir.Lookup("reftable"); err == nil {
		return errUnreadableRefs
	}
	packed, err := r.readFile(dir, "packed-refs", maxPackedRefsBytes)
	if err != nil {
		return err
	}
	for line := range strings.Lines(packed) {
		id, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		r.note(name, id)
	}
	return errors.Join(
		r.readRef(dir, "HEAD"),
		inGuestFolder(dir, "refs", func(refs *layer.Dir) error { return r.readLoose(refs, "refs") }),
		inGuestFolder(dir, "worktrees", r.readWorktrees),
	)
}

func (r *refReader) readLoose(dir *layer.Dir, prefix string) error {
	entries, err := dir.List()
	if err != nil {
		return err
	}
	if r.files += len(entries); r.files > maxLooseRefs || strings.Count(prefix, "/") > maxRefDepth {
		return errUnreadableRefs
	}
	for _, entry := range entries {
		switch name := prefix + "/" + entry.Name; {
		case name == "refs/remotes":
		case entry.IsDir():
			err = inGuestFolder(dir, entry.Name, func(child *layer.Dir) error { return r.readLoose(child, name) })
		default:
			err = r.readRef(dir, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *refReader) readWorktrees(dir *layer.Dir) error {
	entries, err := dir.List()
	if len(entries) > maxLooseRefs {
		return errUnreadableRefs
	}
	for i := 0; i < len(entries) && err == nil; i++ {
		name := entries[i].Name
		err = inGuestFolder(dir, name, func(child *layer.Dir) error { return r.readRef(child, "worktrees/"+name+"/HEAD") })
	}
	return err
}

func (r *refReader) readRef(dir *layer.Dir, name string) error {
	content, err := r.readFile(dir, path.Base(name), maxLooseRefBytes)
	r.note(name, strings.TrimSpace(content))
	return err
}

// note passes over symbolic refs, whose targets are read in their own right,
// and over what came from a remote.
func (r *refReader) note(name, id string) {
	if _, err := hex.DecodeString(id); err == nil && (len(id) == 40 || len(id) == 64) && !strings.HasPrefix(name, "refs/remotes/") {
		r.ids[name] = id
	}
}

func (r *refReader) readFile(dir *layer.Dir, name string, limit int64) (string, error) {
	entry, err := dir.Lookup(name)
	if errors.Is(err, unix.ENOENT) || err == nil && !entry.IsRegular() {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	file, err := dir.OpenFile(entry)
	if err != nil {
		return "", errUnreadableRefs // the guest is changing them
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(content)) > limit {
		return "", errUnreadableRefs
	}
	return string(content), err
}

// wasPacked reports whether an object is in the history that was copied in.
func (c Copy) wasPacked(repository api.Repository, id string) bool {
	want, _ := hex.DecodeString(id) // note has checked it
	for _, pack := range repository.Packs {
		for _, file := range pack.Files {
			name := string(file.Path)
			if len(want) > 0 && strings.HasSuffix(name, ".idx") && filepath.IsLocal(name) && packIndexHas(filepath.Join(c.BaseDir, name), want) {
				return true
			}
		}
	}
	return false
}

// packIndexHas searches a pack's index, of version 2: a header, 256 running
// counts by first byte, and the sorted ids.
func packIndexHas(name string, id []byte) bool {
	const idsOffset = 8 + 256*4
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	var total [4]byte
	if _, err := file.ReadAt(total[:], idsOffset-4); err != nil {
		return false
	}
	candidate := make([]byte, len(id))
	_, found := sort.Find(int(binary.BigEndian.Uint32(total[:])), func(i int) int {
		if _, err := file.ReadAt(candidate, idsOffset+int64(i*len(id))); err != nil {
			return -1
		}
		return bytes.Compare(id, candidate)
	})
	return found
}
