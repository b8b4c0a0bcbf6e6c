package api

import "time"

// DefaultTeam is the team of a key that names none.
const DefaultTeam = "default"

// Team owns keys, and all that is made with them.
type Team struct {
	Name      string    `json:"name"`
	CreatedAt time.Time `json:"created_at"`
	TeamLimits
}

// TeamLimits is what the operator allows a team. A zero field sets no limit.
type TeamLimits struct {
	Quota Resources `json:"quota"`
	// RequestsPerSecond bounds calls made with the team's keys. A second's worth may come at once.
	RequestsPerSecond int `json:"requests_per_second,omitempty"`
	// Budget is what it may be charged in a calendar month, before its sandboxes are paused.
	Budget float64 `json:"budget,omitempty"`
}

// Resources is an amount of what teams hold. A sandbox counts with its limits, paused or not.
type Resources struct {
	Sandboxes   int     `json:"sandboxes,omitempty"`
	CPUs        float64 `json:"cpus,omitempty"`
	MemoryBytes int64   `json:"memory_bytes,omitempty"`
	DiskBytes   int64   `json:"disk_bytes,omitempty"`
	Snapshots   int     `json:"snapshots,omitempty"`
	Templates   int     `json:"templates,omitempty"`
	Volumes     int     `json:"volumes,omitempty"`
	Secrets     int     `json:"secrets,omitempty"`
}

// Key describes a key of the server.
type Key struct {
	ID        string    `json:"id"`
	Team      string    `json:"team"`
	Name      string    `json:"name,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	RevokedAt time.Time `json:"revoked_at,omitzero"`
	// Operator marks a key that has no team, and all the powers of the daemon's own user.
	Operator bool `json:"operator,omitempty"`
	// Value is the key itself. Only the call that makes it returns it.
	Value string `json:"key,omitempty"`
}

// OperatorKeyPrefix begins an operator's key.
const OperatorKeyPrefix = "paddock_operator_"

// CreateKeyRequest asks for a key. Its team is made if need be.
type CreateKeyRequest struct {
	Team string `json:"team,omitempty"` // DefaultTeam if empty
	// Operator asks for an operator's key, which has no team.
	Operator bool   `json:"operator,omitempty"`
	Name     string `json:"name,omitempty"`
}

// RevokeKeyRequest names a key by its id or its value.
type RevokeKeyRequest struct {
	Key string `json:"key"`
}

// ServerStatus says where `paddock serve` is reached.
type ServerStatus struct {
	// Serving is false in a daemon that was started on demand. The rest is then what the settings say.
	Serving bool   `json:"serving"`
	URL     string `json:"url"`
	// Domain is what follows PORT-ID in the host of a port's URL. It may end in a port.
	Domain string `json:"domain"`
}

// AuditEvent is one change, or one refused attempt at a change.
type AuditEvent struct {
	Time time.Time `json:"time"`
	// Team and Key, which is a key's id, are empty for the operator, unless an operator's key was used.
	Team   string `json:"team,omitempty"`
	Key    string `json:"key,omitempty"`
	Remote string `json:"remote"` // the caller's address, or "local" for the Unix socket
	Method string `json:"method"`
	Path   string `json:"path"`
	Status int    `json:"status"`
	// Subject names what was made, which the path cannot.
	Subject string `json:"subject,omitempty"`
}

// AuditQuery chooses entries of the audit log. Its zero value chooses all.
type AuditQuery struct {
	Team  string
	Since time.Time
	Limit int // the latest so many
}
