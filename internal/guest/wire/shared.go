package wire

import (
	"encoding/json"

	"github.com/paddock-sandbox/paddock/api"
)

// Calls about shared processes. One has no owner: any number of callers listen and
// send input, and it runs on without them. It ends when its output pipes have closed.
// Its timeout lapses with its first process. An unknown user fails as api.Denied.
const (
	OpStartShared Op = "start_shared" // as OpListen
	OpListen      Op = "listen"       // Listening, then the process's frames
	OpListShared  Op = "list_shared"  // nothing, then a sequence of Shared
	OpSteer       Op = "steer"        // whether it was done; if not, the input is full and the call is to be repeated
)

// MaxLabel bounds what the host may keep with a shared process.
const MaxLabel = 1 << 20

// Selector names a shared process by one of its fields. Only ID finds one that has ended.
type Selector struct {
	ID  string `json:"id,omitempty"`
	PID int    `json:"pid,omitempty"`
	Tag string `json:"tag,omitempty"`
}

// Shared describes a shared process.
type Shared struct {
	Selector
	// Label is the host's own note, which the agent only keeps.
	Label json.RawMessage `json:"label,omitempty"`
}

// Listening is the first message to a listener.
type Listening struct {
	Selector
	Terminal bool `json:"terminal,omitempty"`
	// Offset is where in the output the frames begin.
	Offset int64 `json:"offset"`
}

// Listen asks for a process's output from now on, or from Offset if it is named by ID.
type Listen struct {
	Selector
	Offset int64 `json:"offset,omitempty"`
}

// Steer does one thing to a shared process.
type Steer struct {
	Selector
	// Input is at most ChunkSize long, and is taken whole or not at all.
	Input      []byte            `json:"input,omitempty"`
	ToTerminal bool              `json:"to_terminal,omitempty"`
	EndInput   bool              `json:"end_input,omitempty"`
	Signal     string            `json:"signal,omitempty"`
	Size       *api.TerminalSize `json:"size,omitempty"`
}
