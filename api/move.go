package api

import "encoding/json"

// Moving is the state of a copy that must not be used until a move is settled:
// one that is arriving, or one that its host has given up.
const Moving State = "moving"

// InTransit is the kind of error for a call on a sandbox that is Moving.
const InTransit Kind = "in_transit"

// Passport describes a sandbox to the host that is to take it.
type Passport struct {
	Sandbox Sandbox `json:"sandbox"`
	// Document is for the other daemon alone. It holds the sandbox's tokens.
	Document json.RawMessage `json:"document"`
}

// DepartureRequest asks a host to pause a sandbox, and hold it still for a move.
type DepartureRequest struct {
	// Ticket names this attempt at the move. The caller makes it up.
	Ticket string `json:"ticket"`
	// To is how the user calls the target.
	To        string `json:"to"`
	FilesOnly bool   `json:"files_only,omitempty"`
}

// ArrivalRequest offers a host a sandbox. When the sandbox is sent, its cargo follows this at once.
type ArrivalRequest struct {
	Ticket   string          `json:"ticket,omitempty"`
	Document json.RawMessage `json:"document"`
	Adopt    AdoptRequest    `json:"adopt,omitzero"`
}

// Admission says that a host could take a sandbox.
type Admission struct {
	// NeedsImage is set if its image has to be sent first.
	NeedsImage bool `json:"needs_image"`
}

// MoveDecision is what the source has recorded, once and for all, about one attempt.
type MoveDecision struct {
	Ticket string `json:"ticket"`
	// Moved says that the sandbox is the target's. In a request, it asks for that.
	Moved bool `json:"moved"`
}

// SettleRequest makes a Moving copy usable, or deletes it.
type SettleRequest struct {
	// Ticket may be empty only for a user who knows that the other host's copy is gone.
	Ticket string `json:"ticket,omitempty"`
	Keep   bool   `json:"keep"`
}
