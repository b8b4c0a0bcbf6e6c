package api

// ManifestVersion is the version of Manifest that this package describes.
const ManifestVersion = 1

// MaxManifestEntries is the most files, folders and links that a copy may hold.
const MaxManifestEntries = 2_000_000

// Manifest describes a base: a project's folder as it was copied. Its paths are
// relative to /workspace, with forward slashes.
type Manifest struct {
	Version int `json:"version"`
	// Folder is the project's absolute path on the client's machine.
	Folder Text `json:"folder"`
	// Entries lists each folder before what it holds. The root is not listed;
	// the .git folders are.
	Entries []ManifestEntry `json:"entries"`
	// Dependencies lists what was installed rather than written, such as
	// node_modules. Nothing at or below these paths belongs in a diff.
	Dependencies []Text `json:"dependencies,omitempty"`
	// LeftOut lists what the folder has and the copy has not. A folder stands
	// for all that is below it.
	LeftOut []Text `json:"left_out,omitempty"`
	// IgnoreRules holds, as the text of one .gitignore at the root, the rules
	// from outside the copy's files: the user's, the repository's info/exclude,
	// and those of the folders above. Every .gitignore in the copy overrides them.
	IgnoreRules Text `json:"ignore_rules,omitempty"`
	// Repositories lists the copy's git repositories.
	Repositories []Repository `json:"repositories,omitempty"`
	// Digest is any text that changes whenever the rest does. With it, a client can
	// have the same base again without sending the manifest. It may be empty.
	Digest string `json:"digest,omitempty"`
}

// RenewBaseRequest asks for a folder's latest base, if its manifest had this digest.
type RenewBaseRequest struct {
	Folder Text   `json:"folder"`
	Digest string `json:"digest"`
}

// EntryType is the kind of a ManifestEntry.
type EntryType string

// The kinds of entry in a base.
const (
	EntryFile EntryType = "file"
	EntryDir  EntryType = "dir"
	EntryLink EntryType = "link"
)

// ManifestEntry is one file, folder or symbolic link in a base.
type ManifestEntry struct {
	Path Text      `json:"path"`
	Type EntryType `json:"type"`
	// Mode holds the nine permission bits. In a base, the owner can always read
	// a file, and read, write and enter a folder.
	Mode    uint32 `json:"mode,omitempty"`
	Size    int64  `json:"size,omitempty"`
	MTimeNS int64  `json:"mtime_ns,omitempty"`
	Target  Text   `json:"target,omitempty"` // of a link
	// Tracked says that the path is in the index of its git repository.
	Tracked bool `json:"tracked,omitempty"`
	// Stamp is any text that changes whenever the file's content does. A file
	// with none is always sent.
	Stamp string `json:"stamp,omitempty"`
}

// SameFile reports whether e and other are known to be one version of one file.
func (e ManifestEntry) SameFile(other ManifestEntry) bool {
	other.Tracked = e.Tracked
	return e == other && e.Stamp != ""
}

// Repository is a git repository in a base, as it was when it was copied.
type Repository struct {
	// Path is the folder that holds its .git; empty for /workspace itself.
	Path Text `json:"path,omitempty"`
	// Branch is the full name of the ref that is checked out; empty if detached.
	Branch Text `json:"branch,omitempty"`
	// Head is the commit that is checked out; empty before the first commit.
	Head string   `json:"head,omitempty"`
	Refs []GitRef `json:"refs,omitempty"`
	// Origins is set for a subfolder's repository, whose commits stand for
	// those of the whole: it maps their ids in the copy to their ids outside.
	Origins map[string]string `json:"origins,omitempty"`
	// Packs hold the history, oldest first. Each leaves out what the earlier have.
	Packs []GitPack `json:"packs,omitempty"`
}

// GitRef is a branch, a tag or the like.
type GitRef struct {
	Name Text   `json:"name"`
	ID   string `json:"id"`
}

// GitPack is what a client needs to use a pack of an earlier base again.
type GitPack struct {
	// Tips are the objects from which all in the pack can be reached.
	Tips []string `json:"tips"`
	// Key changes with the settings under which the pack was made.
	Key string `json:"key"`
	// Withheld lists paths in this history that a copy's files would not include.
	Withheld []Text          `json:"withheld,omitempty"`
	Files    []ManifestEntry `json:"files"`
}

// BaseUpload is the daemon's answer to a manifest.
type BaseUpload struct {
	ID string `json:"id"`
	// Missing lists the files that must be sent, in order, as indexes into the
	// manifest's entries. If there are none, the base is complete.
	Missing []int `json:"missing,omitempty"`
}

// The content of an upload is its missing files, one after another. Each is any
// number of chunks, a 32-bit big-endian length and that many bytes, and then one
// of these marks in place of a length.
const (
	ContentEnd     uint32 = 0xffffffff // the file is as the manifest says
	ContentChanged uint32 = 0xfffffffe // it has changed since; keep what was sent
	ContentGone    uint32 = 0xfffffffd // it could not be read; leave it out
)
