package wire

import "time"

// Calls about single files. They act as root, and give what they make to the
// request's user. An unknown user fails as api.Denied, and a full disk as api.Exhausted.
// A sequence is JSON values in Data frames, and then End.
const (
	OpStat      Op = "stat"       // Entry
	OpListDir   Op = "list_dir"   // nothing, then a sequence of Entry
	OpMakeDir   Op = "make_dir"   // Entry; api.Conflict if the folder is there
	OpMove      Op = "move"       // Entry
	OpRemove    Op = "remove"     // nothing
	OpReadFile  Op = "read_file"  // Entry; then, after the host's ReadFrom, Data frames and End
	OpWriteFile Op = "write_file" // nothing; then, after the host's Data frames and End, Entry
	OpWatch     Op = "watch"      // the watcher's id
	OpEvents    Op = "events"     // nothing, then a sequence of Event
	OpUnwatch   Op = "unwatch"    // nothing
)

// TypeReadFrom gives the offset from which a file is to be sent.
const TypeReadFrom Type = 6

const (
	// MaxEntries bounds a listing.
	MaxEntries = 100_000
	// MaxEvents is how many events may wait for their reader.
	MaxEvents = 20_000
)

// File is the subject of a call about a file.
type File struct {
	// Path and To are absolute, or relative to the user's home.
	Path string `json:"path"`
	To   string `json:"to,omitempty"`
	User string `json:"user,omitempty"`
	// Depth is how many levels are listed.
	Depth int `json:"depth,omitempty"`
	// AttributePrefix picks the extended attributes that an Entry reports, and is cut from their names.
	AttributePrefix string `json:"attribute_prefix,omitempty"`
	// Attributes replace those that a written file had under the prefix.
	Attributes map[string]string `json:"attributes,omitempty"`

	// Recursive and WithEntries are for a watch. One that is Followed ends if it is left unread.
	Recursive   bool `json:"recursive,omitempty"`
	WithEntries bool `json:"with_entries,omitempty"`
	Followed    bool `json:"followed,omitempty"`
}

// Entry describes a file.
type Entry struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
	// Mode is an fs.FileMode. TargetMode is that of what a link leads to, if anything.
	Mode       uint32            `json:"mode"`
	TargetMode *uint32           `json:"target_mode,omitempty"`
	Target     string            `json:"target,omitempty"`
	Owner      string            `json:"owner"`
	Group      string            `json:"group"`
	Modified   time.Time         `json:"modified"`
	Attributes map[string]string `json:"attributes,omitempty"`
}

// Watcher names a watch. For one that is followed, OpEvents waits a while for
// news, and gives all after the first Seen. Any other gives each event once.
type Watcher struct {
	ID   string `json:"id"`
	Seen int64  `json:"seen,omitempty"`
}

// Change is what happened to a file.
type Change string

// The changes. A file that is moved is Renamed at its old name, and Created at its new one.
const (
	Created    Change = "created"
	Written    Change = "written"
	Removed    Change = "removed"
	Renamed    Change = "renamed"
	Attributed Change = "attributed"
)

// Event is a change in a watched folder, to which its name is relative.
type Event struct {
	Name   string `json:"name"`
	Change Change `json:"change"`
	Entry  *Entry `json:"entry,omitempty"`
}
