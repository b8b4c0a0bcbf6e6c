package api

import "time"

// Volume is a named folder that outlives sandboxes, and that several can use at once.
type Volume struct {
	Name string `json:"name"`
	// SizeBytes caps what all sandboxes together may keep in it.
	SizeBytes int64     `json:"size_bytes"`
	UsedBytes int64     `json:"used_bytes"`
	CreatedAt time.Time `json:"created_at"`
	// UsedBy names the sandboxes that keep it from being removed.
	UsedBy []string `json:"used_by"`
}

// CreateVolumeRequest describes a new volume.
type CreateVolumeRequest struct {
	Name      string `json:"name"`
	SizeBytes int64  `json:"size_bytes,omitempty"` // 10 GiB if zero
}

// VolumeMount shows a volume inside a sandbox. A fork has the same volume, not a copy.
type VolumeMount struct {
	Name     string `json:"name"`
	Target   Text   `json:"target"` // absolute, in the sandbox
	ReadOnly bool   `json:"read_only,omitempty"`
}
