package api

import "time"

// ListedType says what a name in a folder is, or leads to if it is a link.
type ListedType string

// The types of what is listed.
const (
	ListedFile   ListedType = "file"
	ListedFolder ListedType = "folder"
	ListedOther  ListedType = "other" // a device, pipe or socket, or a link that leads nowhere
)

// Listed is a name in a sandbox's folder.
type Listed struct {
	Name     string     `json:"name"`
	Type     ListedType `json:"type"`
	Size     int64      `json:"size"`
	Modified time.Time  `json:"modified"`
	// Target is where it leads, if it is a symbolic link.
	Target string `json:"target,omitempty"`
}
