package api

import "time"

// MaxForks is the most copies that one call makes.
const MaxForks = 100

// NoticeHeader carries something that the user should be told, such as why a
// call is waiting, in a 103 response ahead of the call's own. It is URL-encoded.
const NoticeHeader = "Paddock-Notice"

// What a sandbox's timeout does.
const (
	OnTimeoutKill  = "kill" // end its processes, and keep its files
	OnTimeoutPause = "pause"
)

// Idle times, in milliseconds.
const (
	DefaultIdleMS = 60_000
	NeverIdle     = -1
)

// ForkRequest asks for running copies of a sandbox.
type ForkRequest struct {
	Count int `json:"count,omitempty"` // 1 if zero
	// FilesOnly boots each copy afresh from the files.
	FilesOnly bool `json:"files_only,omitempty"`
}

// SnapshotRequest asks for a sandbox's present state to be kept under a name.
type SnapshotRequest struct {
	Name      string `json:"name"`
	FilesOnly bool   `json:"files_only,omitempty"`
}

// RollbackRequest names the snapshot to return to.
type RollbackRequest struct {
	Snapshot string `json:"snapshot"`
}

// Snapshot describes a kept state. Its name serves as CreateRequest.Image.
type Snapshot struct {
	Name string `json:"name"`
	// Sandbox is the id of the one that it was taken from, which may be gone.
	Sandbox   string     `json:"sandbox"`
	CreatedAt time.Time  `json:"created_at"`
	Isolation string     `json:"isolation"`
	Image     string     `json:"image"`
	Workspace *Workspace `json:"workspace,omitempty"`
	// MemoryBytes is the size of the saved memory, and zero if it has only files.
	MemoryBytes int64 `json:"memory_bytes"`
}
