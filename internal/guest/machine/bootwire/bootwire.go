// Package bootwire is what the host and the init of a virtual machine agree on.
// A saved machine keeps its old init, so fields may be added but never changed.
package bootwire

import (
	"encoding/json"

	"github.com/paddock-sandbox/paddock/api"
)

// The numbers of the machine's serial ports.
const (
	FilesPort = 1 // FUSE messages
	InitPort  = 2 // one Order, and then its Reply, each a line of JSON
)

// Paths in the machine's first file system.
const (
	Init     = "/init"
	Modprobe = "/sbin/modprobe"
	// BootModules has the modules that it takes to reach the disk, to be loaded in the order of their names.
	BootModules = "/modules"
)

// Order sets the clock and renews the kernel's randomness, and once starts the agent.
type Order struct {
	Nonce    string `json:"nonce"`
	UnixNano int64  `json:"unix_nano"`
	Entropy  []byte `json:"entropy"`
	Start    *Start `json:"start,omitempty"`
}

// Start makes a blank machine one sandbox's.
type Start struct {
	// Shares are in the order of the file server's trees, after the disk.
	Shares      []Share         `json:"shares"`
	MemoryBytes int64           `json:"memory_bytes"`
	SharedBytes int64           `json:"shared_bytes"` // the size of /dev/shm
	AgentConfig json.RawMessage `json:"agent_config"`
}

// Share is where one tree goes.
type Share struct {
	Target   api.Text `json:"target"`
	Writable bool     `json:"writable"`
}

// Reply comes once the Order has been carried out.
type Reply struct {
	Nonce string `json:"nonce"`
	Error string `json:"error,omitempty"`
}
