package api

// Setup is a command that prepares a new sandbox, with access of its own. Its
// processes and that access end before the sandbox is handed over.
type Setup struct {
	// Command is run by /bin/sh, as the default user, where commands start.
	Command string `json:"command"`
	// Network is all that the command may reach. The sandbox's own is not in force yet.
	Network Network `json:"network,omitzero"`
	// Inputs are patterns, as in .gitignore, for the files that the result depends
	// on, besides the lock files that Paddock knows.
	Inputs []string `json:"inputs,omitempty"`
	// Files are put in place first. The Go client adds those of the network's presets.
	Files []SetupFiles `json:"files,omitempty"`
	// Force runs the command even if its result has been saved.
	Force     bool  `json:"force,omitempty"`
	TimeoutMS int64 `json:"timeout_ms,omitempty"`
}

// SetupFiles are written as root, unless the sandbox has the path Unless.
type SetupFiles struct {
	Unless string `json:"unless"`
	// Content holds the files by absolute path. One that ends in a slash is a folder.
	Content map[string][]byte `json:"content"`
}

// SetupStep is how far a set-up has come.
type SetupStep string

// The steps of a set-up.
const (
	SetupReused  SetupStep = "reused"  // a saved result stands in for it
	SetupStarted SetupStep = "started" // Reason says why no saved result would do
	SetupDone    SetupStep = "done"    // Reason is set if the result was not saved
)

// CreateEvent is one line of the reply to a create with ?events=true. The last one has Sandbox or Error.
type CreateEvent struct {
	// ID is the sandbox's. Its network log can be read even if the create fails.
	ID     string    `json:"id,omitempty"`
	Setup  SetupStep `json:"setup,omitempty"`
	Reason string    `json:"reason,omitempty"`
	// Output is the set-up's, from both of its streams.
	Output  []byte   `json:"output,omitempty"`
	Sandbox *Sandbox `json:"sandbox,omitempty"`
	Error   *Error   `json:"error,omitempty"`
}
