package api

import "time"

// Labels by which an image says what happens when a sandbox starts from it.
const (
	// TemplateLabel holds a Template as JSON.
	TemplateLabel = "paddock.template.v1"
	// PostCreateLabel holds a JSON list of commands, each a list of words. The
	// command line runs them in the workspace of each sandbox that it makes.
	PostCreateLabel = "paddock.post-create.v1"
)

// StartProcess is the id of a template's start command in its sandboxes.
const StartProcess = "start"

// DefaultReadyTimeoutMS is how long a template has to become ready.
const DefaultReadyTimeoutMS = 120_000

// Template makes an image's sandboxes begin with a program running. Its
// commands are for /bin/sh, and run as the image's user in its working folder.
type Template struct {
	Start string `json:"start,omitempty"`
	// Ready is run again and again, until it succeeds.
	Ready          string `json:"ready,omitempty"`
	ReadyTimeoutMS int64  `json:"ready_timeout_ms,omitempty"`
}

// BuildRequest describes an image to build: a Dockerfile or else From, and then Steps.
type BuildRequest struct {
	// Names are given to the result. There must be one at least.
	Names      []string `json:"names"`
	Dockerfile Text     `json:"dockerfile,omitempty"`
	// File is what errors call the Dockerfile.
	File   Text              `json:"file,omitempty"`
	Target string            `json:"target,omitempty"` // the last stage if empty
	Args   map[string]string `json:"args,omitempty"`
	From   string            `json:"from,omitempty"` // BaseImage if empty
	Steps  []BuildStep       `json:"steps,omitempty"`
	// Context names the uploaded base that COPY and ADD read from.
	Context  string    `json:"context,omitempty"`
	NoCache  bool      `json:"no_cache,omitempty"`
	Template *Template `json:"template,omitempty"`
	// Network and Limits hold for each sandbox of the build.
	Network Network `json:"network,omitzero"`
	Limits  Limits  `json:"limits,omitzero"`
}

// BuildStep is an instruction that needs no quoting. It has exactly one of Run,
// Copy, Env, Labels and Workdir, or else only User.
type BuildStep struct {
	// Title is shown in place of the step's own text.
	Title string     `json:"title,omitempty"`
	Run   []string   `json:"run,omitempty"` // the program and its arguments
	Copy  *BuildCopy `json:"copy,omitempty"`
	// Env holds NAME=value pairs. With Expand, ${NAME} and ${NAME:-default} in a
	// value stand for the image's variables, and a backslash keeps a $ as it is.
	Env     []string          `json:"env,omitempty"`
	Expand  bool              `json:"expand,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`
	Workdir string            `json:"workdir,omitempty"`
	// User holds for this step alone if it has Run, and otherwise from here on.
	User string `json:"user,omitempty"`
	// NoCache does this step, and those after it, anew.
	NoCache bool `json:"no_cache,omitempty"`
}

// BuildCopy is a COPY instruction.
type BuildCopy struct {
	Sources []string `json:"sources"`
	Dest    string   `json:"dest"`
	Owner   string   `json:"owner,omitempty"` // as --chown
	Mode    string   `json:"mode,omitempty"`  // as --chmod
}

// BuildPlan says what a client must provide before a build.
type BuildPlan struct {
	// Images are those that the build reads, to be pulled with the client's logins.
	Images      []string `json:"images"`
	UsesContext bool     `json:"uses_context"`
}

// BuildEvent is one entry of a build's log. It has one field besides Time. The last has Image or Error.
type BuildEvent struct {
	Time time.Time `json:"time"`
	// Step is the text of an instruction that begins.
	Step Text `json:"step,omitempty"`
	// Cached says that the step's result was there already.
	Cached bool `json:"cached,omitempty"`
	// Output is a piece of what the step has printed. It is not safe for a terminal.
	Output  Text         `json:"output,omitempty"`
	Notice  string       `json:"notice,omitempty"`
	Blocked []NetBlocked `json:"blocked,omitempty"`
	Image   *Image       `json:"image,omitempty"`
	Error   *Error       `json:"error,omitempty"`
}
