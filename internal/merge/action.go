package merge

import (
	"bytes"
	"cmp"
	"io"
	"slices"

	"github.com/paddock-sandbox/paddock/api"
)

// Action takes one path of the tree from one version to another.
type Action struct {
	Path          string
	Before, After *api.FileVersion // nil for no file
	// Merged says that After is neither side's version, and content holds it.
	Merged  bool
	Markers bool

	content []byte
	// from is the path that a renamed file leaves.
	from string
}

// Plan is what to do, in this order, provided that there are no conflicts.
type Plan struct {
	Removals []Action
	// RemoveFolders are in the way of files, and empty by now. The deepest come first.
	RemoveFolders []string
	// MakeFolders are missing. The deepest come last.
	MakeFolders []string
	Writes      []Action
	Conflicts   []api.FileConflict
}

// Files lists what the plan changes, by path.
func (p *Plan) Files() []api.MergedFile {
	files := []api.MergedFile{}
	for _, action := range slices.Concat(p.Removals, p.Writes) {
		status := api.NewChange(action.Path, action.Before, action.After).Status
		files = append(files, api.MergedFile{Path: api.Text(action.Path), Status: status, Merged: action.Merged, Markers: action.Markers})
	}
	slices.SortFunc(files, func(a, b api.MergedFile) int { return cmp.Compare(a.Path, b.Path) })
	return files
}

// Incoming lists the versions that the writes need from the other side, in order.
func (p *Plan) Incoming() (versions []*api.FileVersion) {
	for _, write := range p.Writes {
		if !write.Merged && !write.keepsContent() {
			versions = append(versions, write.After)
		}
	}
	return versions
}

// keepsContent reports whether the action changes the executable bit alone.
func (a Action) keepsContent() bool {
	return a.Before.IsFile() && a.After.IsFile() && a.Before.SHA256 == a.After.SHA256
}

// Open returns a reader that starts with a write's content. It must be called
// for the writes in order: incoming is the content of Plan.Incoming.
func (a Action) Open(incoming io.Reader, tree Tree) (io.ReadCloser, error) {
	switch {
	case a.Merged:
		return io.NopCloser(bytes.NewReader(a.content)), nil
	case a.keepsContent():
		return tree.Open(a.Path)
	default:
		return io.NopCloser(incoming), nil
	}
}
