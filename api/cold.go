package api

import "time"

// Archived is the state of a sandbox whose files and memory are in the bucket.
const Archived State = "archived"

// ArchiveInfo describes what the bucket holds of a sandbox.
type ArchiveInfo struct {
	At time.Time `json:"at"`
	// Bytes is the size after compression, without the image.
	Bytes int64 `json:"bytes"`
	// Memory is false for a sandbox that was stopped, and has only files.
	Memory bool `json:"memory"`
}

// ArchivedSandbox is an entry of the bucket, which any host may have put there.
type ArchivedSandbox struct {
	ID    string `json:"id"`
	Name  string `json:"name,omitempty"`
	Image string `json:"image"`
	Team  string `json:"team,omitempty"`
	// Host is the name of the machine that archived it.
	Host string `json:"host"`
	ArchiveInfo
}

// AdoptRequest says how a sandbox from another host is taken in.
type AdoptRequest struct {
	// Name replaces the sandbox's own.
	Name string `json:"name,omitempty"`
	// FilesOnly leaves behind its memory, processes, shares and volumes.
	FilesOnly bool       `json:"files_only,omitempty"`
	HostTools *HostTools `json:"host_tools,omitempty"`
}

// HasProcesses reports whether the sandbox's processes live, in memory or saved.
func (s Sandbox) HasProcesses() bool {
	return s.State != Stopped && s.State != Crashed && (s.Archive == nil || s.Archive.Memory)
}
