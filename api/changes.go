package api

// FileType is what a change records of a file's type and permissions. As in
// git, folders are implied by the files in them.
type FileType string

// The types of file.
const (
	RegularFile    FileType = "file"
	ExecutableFile FileType = "executable"
	SymbolicLink   FileType = "link" // its content is its target
)

// FileVersion identifies one state of a file.
type FileVersion struct {
	Type FileType `json:"type"`
	Size int64    `json:"size"`
	// SHA256 is the content's digest, in hex. Only a Review has it.
	SHA256 string `json:"sha256,omitempty"`
}

// Equal reports whether two versions are the same. Nil stands for no file.
func (v *FileVersion) Equal(other *FileVersion) bool {
	if v == nil || other == nil {
		return v == other
	}
	return *v == *other
}

// IsLink reports whether there is a file, and it is a symbolic link.
func (v *FileVersion) IsLink() bool { return v != nil && v.Type == SymbolicLink }

// IsFile reports whether there is a file, and it is not a symbolic link.
func (v *FileVersion) IsFile() bool { return v != nil && v.Type != SymbolicLink }

// ChangeStatus says what happened to a file.
type ChangeStatus string

// The things that happen to a file.
const (
	Added    ChangeStatus = "added"
	Modified ChangeStatus = "modified"
	Deleted  ChangeStatus = "deleted"
	Renamed  ChangeStatus = "renamed"
)

// Change is one changed file. Paths are relative to the workspace, with slashes.
type Change struct {
	Path   Text         `json:"path"`
	Status ChangeStatus `json:"status"`
	Old    *FileVersion `json:"old,omitempty"`
	New    *FileVersion `json:"new,omitempty"`
	// Excluded marks a new file at a path that was kept out of the copy. It never
	// replaces the host's file.
	Excluded bool `json:"excluded,omitempty"`

	// Only a Review has the fields below.

	// OldPath is where a renamed file was, and Similarity how much of it is kept, in percent.
	OldPath      Text `json:"old_path,omitempty"`
	Similarity   int  `json:"similarity,omitempty"`
	Binary       bool `json:"binary,omitempty"`
	LinesAdded   int  `json:"lines_added,omitempty"`
	LinesDeleted int  `json:"lines_deleted,omitempty"`
	// Warning says how the change could act on the host once it is applied.
	Warning string `json:"warning,omitempty"`
}

// NewChange describes the step from one version of a file to another. One may be nil.
func NewChange(path string, from, to *FileVersion) Change {
	change := Change{Path: Text(path), Status: Modified, Old: from, New: to}
	if from == nil {
		change.Status = Added
	} else if to == nil {
		change.Status = Deleted
	}
	return change
}

// Changes is the work in a sandbox that has not been applied.
type Changes struct {
	Files []Change `json:"files"`
	// Truncated says that a limit ended the search, so there may be more files.
	Truncated bool `json:"truncated,omitempty"`
	// NewCommits says that the sandbox's repository has commits that the host lacks.
	NewCommits bool `json:"new_commits"`
	// LeftOut lists new nested repositories, and names that some file systems
	// take for .git. They are never applied.
	LeftOut []Text `json:"left_out,omitempty"`
}

// Empty reports whether removing the sandbox would lose no work.
func (c *Changes) Empty() bool { return len(c.Files) == 0 && !c.Truncated && !c.NewCommits }

// ReviewRequest asks for a Review.
type ReviewRequest struct {
	// Paths limits the review to these files and folders, relative to the workspace.
	Paths []Text `json:"paths,omitempty"`
}

// Review is a sandbox's changes at one moment. The daemon keeps their content,
// whatever the sandbox does next, until the review is accepted or closed.
type Review struct {
	ID string `json:"id"`
	Changes
}

// ContentRequest asks for versions of a review's files, old or new. The reply
// is their content, end to end.
type ContentRequest struct {
	SHA256 []string `json:"sha256"`
}

// AcceptRequest says that a review has been applied, so that its changes no longer show.
type AcceptRequest struct {
	// Except lists the paths of changes that were not applied.
	Except []Text `json:"except,omitempty"`
}

// Resolution says what to do where the host and the sandbox changed the same thing.
type Resolution string

// The ways to treat a conflict. The zero value is ResolveFail.
const (
	ResolveFail    Resolution = "fail"    // change nothing
	ResolveMarkers Resolution = "markers" // write both sides into text files, as git does
	ResolveHost    Resolution = "host"    // the host's side wins
	ResolveSandbox Resolution = "sandbox" // the sandbox's side wins
)

// FileConflict is a file that could not be merged.
type FileConflict struct {
	Path   Text   `json:"path"`
	Reason string `json:"reason"`
}

// MergedFile is a file that an apply or a sync changes.
type MergedFile struct {
	Path   Text         `json:"path"`
	Status ChangeStatus `json:"status"` // never Renamed
	// Merged says that the file holds edits from both sides.
	Merged bool `json:"merged,omitempty"`
	// Markers says that the file holds conflict markers.
	Markers bool `json:"markers,omitempty"`
}

// SyncRequest merges a newer copy of the host's folder into a sandbox.
type SyncRequest struct {
	// Base names the uploaded copy.
	Base      string     `json:"base"`
	Conflicts Resolution `json:"conflicts,omitempty"`
}

// SyncResult says what a sync did. With any conflict, it did nothing.
type SyncResult struct {
	Files     []MergedFile   `json:"files"`
	Conflicts []FileConflict `json:"conflicts"`
}

// Valid reports whether r is one of the resolutions.
func (r Resolution) Valid() bool {
	return r == "" || r == ResolveFail || r == ResolveMarkers || r == ResolveHost || r == ResolveSandbox
}

// Source is the path of the change's old version.
func (c Change) Source() Text {
	if c.Status == Renamed {
		return c.OldPath
	}
	return c.Path
}
