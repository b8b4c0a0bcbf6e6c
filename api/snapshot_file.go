package api

// ImportSnapshotRequest says how to take in a snapshot file.
type ImportSnapshotRequest struct {
	// Name defaults to the one that the snapshot had when it was exported.
	Name      string `json:"name,omitempty"`
	FilesOnly bool   `json:"files_only,omitempty"`
	// MaxBytes bounds the disk that it unpacks to. It defaults to half of what is free.
	MaxBytes int64 `json:"max_bytes,omitempty"`
	// Folder is the project, on the client's machine, that the snapshot's workspace
	// is applied to and synced from. A file never says. Without it, neither is possible.
	Folder    Text       `json:"folder,omitempty"`
	HostTools *HostTools `json:"host_tools,omitempty"`
}

// ImportedSnapshot is the result of an import.
type ImportedSnapshot struct {
	Snapshot
	// Notices say what of the original was left behind, and why.
	Notices []string `json:"notices,omitempty"`
}
