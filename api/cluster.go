package api

// The roles of a cluster's members.
const (
	RoleNode    = "node"    // runs sandboxes
	RoleReplica = "replica" // serves the API, and passes each call to a node
)

// Lost is the state of a sandbox whose node has stopped answering. It ends if the node returns.
const Lost State = "lost"

// MemberState is how a member of a cluster stands.
type MemberState string

// The states of a member.
const (
	MemberReady    MemberState = "ready"
	MemberDraining MemberState = "draining" // it takes no sandboxes, and is moving its own
	MemberDrained  MemberState = "drained"
	MemberLost     MemberState = "lost"
)

// Member is a node or a replica.
type Member struct {
	// ID goes with a node's state folder: a machine with a new disk is a new node.
	ID      string      `json:"id"`
	Role    string      `json:"role"`
	Name    string      `json:"name"`
	Address string      `json:"address"`
	State   MemberState `json:"state"`
	Load    MemberLoad  `json:"load"`
}

// MemberLoad is what a member said of itself at its last renewal.
type MemberLoad struct {
	Version   string `json:"version,omitempty"`
	Sandboxes int    `json:"sandboxes,omitempty"`
	// MemoryBytes is a node's cap, and FreeBytes what is left of it.
	MemoryBytes int64 `json:"memory_bytes,omitempty"`
	FreeBytes   int64 `json:"free_bytes,omitempty"`
	// Templates are those that it can start without a download.
	Templates []string `json:"templates,omitempty"`
}
