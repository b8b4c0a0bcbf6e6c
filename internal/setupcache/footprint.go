//go:build linux

package setupcache

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

const (
	maxMarks = 100_000
	// The levels of the workspace as Trace opens it.
	written, copied = 0, 1
)

// Footprint lists where a layer touches the workspace.
type Footprint []Mark

// Mark is one such place, and what the project had there.
type Mark struct {
	Path api.Text `json:"path"`
	// Through marks a folder in which the project's own files still show. At any
	// other mark, the layer hides all that the project has.
	Through bool `json:"through,omitempty"`
	// Was is a digest, or empty where the project had nothing.
	Was string `json:"was,omitempty"`
}

func (p Project) open(layerDir string) (*layer.Dir, error) {
	return layer.OpenSubtree([]layer.Source{{Path: layerDir, Owner: api.DefaultUID}}, path.Base(api.WorkspaceDir),
		layer.Source{Path: p.Dir, Owner: api.DefaultUID, Plain: true})
}

// Trace finds the footprint of a layer that no guest is using, and that was written over p.
func (p Project) Trace(layerDir string) (Footprint, error) {
	if p.Manifest == nil {
		return nil, nil
	}
	top, err := p.open(layerDir)
	if err != nil {
		return nil, err
	}
	defer top.Close()
	if !top.Has(copied) {
		return nil, errors.New("it replaced the whole workspace")
	}
	var marks Footprint
	if err := marks.trace(top, ""); err != nil {
		return nil, err
	}
	digests, err := p.digests(marks)
	for i := range marks {
		marks[i].Was = digests[string(marks[i].Path)]
	}
	return marks, err
}

// trace enters only folders that the project has too, so a guest cannot lead it deep.
func (f *Footprint) trace(dir *layer.Dir, folder string) error {
	if !dir.Has(written) {
		return nil
	}
	names, err := dir.Names(written)
	if err != nil {
		return err
	}
	if folder == ".git" {
		names = dropRefreshedIndex(dir, names)
	}
	if len(*f)+len(names) > maxMarks {
		return fmt.Errorf("it changed more than %d of the project's files", maxMarks)
	}
	for _, name := range names {
		child, _ := dir.OpenDir(name) // nil if it is no folder
		through := child != nil && child.Has(copied)
		*f = append(*f, Mark{Path: api.Text(path.Join(folder, name)), Through: through})
		if through {
			err = f.trace(child, path.Join(folder, name))
		}
		if child != nil {
			child.Close()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// dropRefreshedIndex takes git's index out of the layer if nothing was added or
// committed. A mere `git status` rewrites it, and the user's changes with every commit.
func dropRefreshedIndex(git *layer.Dir, names []string) []string {
	others := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "index" })
	for _, name := range others {
		if name != "config" && name != "hooks" {
			return names
		}
	}
	if unix.Unlinkat(git.FD(written), "index", 0) != nil {
		return names
	}
	return others
}

// digests sums up what the project has at each mark.
func (p Project) digests(marks Footprint) (map[string]string, error) {
	hidden, through := map[string]bool{}, map[string]bool{}
	for _, mark := range marks {
		hidden[string(mark.Path)], through[string(mark.Path)] = !mark.Through, mark.Through
	}
	installed, sums, digests := p.installed(), map[string]hash.Hash{}, map[string]string{}
	for _, entry := range p.entries() {
		name := string(entry.Path)
		if through[name] {
			digests[name] = fmt.Sprintf("%s %o", entry.Type, entry.Mode)
		}
		mark := covering(hidden, name)
		if mark == "" {
			continue
		}
		if sums[mark] == nil {
			sums[mark] = sha256.New()
		}
		if entry.Type == api.EntryFile && installed(name) { // these are too many to read
			fmt.Fprintf(sums[mark], "%q %o %d %d\n", name, entry.Mode, entry.Size, entry.MTimeNS)
		} else if err := p.describe(sums[mark], entry); err != nil {
			return nil, err
		}
	}
	for mark, sum := range sums {
		digests[mark] = hex.EncodeToString(sum.Sum(nil)[:16])
	}
	return digests, nil
}

// Conflict returns a path at which the project is not as it was when the layer was written, or "".
func (p Project) Conflict(marks Footprint) (api.Text, error) {
	digests, err := p.digests(marks)
	for _, mark := range marks {
		if err == nil && digests[string(mark.Path)] != mark.Was {
			return mark.Path, nil
		}
	}
	return "", err
}
