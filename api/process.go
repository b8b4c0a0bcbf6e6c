package api

import "time"

// StreamProtocol is the Upgrade token of the routes that attach to a process.
const StreamProtocol = "paddock-stream/1"

// Statuses with a meaning of their own, as a shell and timeout(1) have them.
const (
	StatusTimedOut      = 124
	StatusCannotExecute = 126
	StatusNotFound      = 127
	StatusSignalBase    = 128
)

// Command describes a process to start in a sandbox.
type Command struct {
	// ID names the process; one is made up if it is empty. While a sandbox
	// remembers an ID, starting it again finds the first process, so a retry is safe.
	ID string `json:"id,omitempty"`
	// Argv is the program and its arguments. No shell reads them.
	Argv []Text `json:"argv,omitempty"`
	// Shell runs the user's shell, with Argv as its arguments.
	Shell bool `json:"shell,omitempty"`
	// Env holds NAME=value pairs that override the sandbox's.
	Env []Text `json:"env,omitempty"`
	// FallbackEnv holds pairs that apply where the sandbox sets no other value.
	FallbackEnv []Text `json:"fallback_env,omitempty"`
	// User is NAME or UID, with an optional :GROUP or :GID. It defaults to the image's USER, or DefaultUser.
	User string `json:"user,omitempty"`
	// Workdir is absolute, or relative to the sandbox's starting folder.
	Workdir Text `json:"workdir,omitempty"`
	// TimeoutMS is the wall time after which the process and all that it started are ended.
	TimeoutMS int64 `json:"timeout_ms,omitempty"`
	// Stdin keeps standard input open for a caller. A terminal always is.
	Stdin    bool      `json:"stdin,omitempty"`
	Terminal *Terminal `json:"terminal,omitempty"`
	// Detach lets the process run with no caller. Any other is hung up once its
	// caller has been away for a while.
	Detach bool `json:"detach,omitempty"`
	// Linger detaches the process, rather than hang it up, once its caller has been away for a while.
	Linger bool `json:"linger,omitempty"`
}

// Terminal asks for a pseudo-terminal, whose output arrives as standard output.
type Terminal struct {
	TerminalSize
	// SeparateStderr keeps standard error off the terminal.
	SeparateStderr bool `json:"separate_stderr,omitempty"`
}

// TerminalSize is in characters.
type TerminalSize struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}

// Process describes a command that was started.
type Process struct {
	ID        string    `json:"id"`
	PID       int       `json:"pid"`  // in the sandbox
	Argv      []Text    `json:"argv"` // cut short if very long
	User      string    `json:"user"`
	Detached  bool      `json:"detached"`
	Terminal  bool      `json:"terminal"`
	StartedAt time.Time `json:"started_at"`
	// Exit is nil while the process runs.
	Exit *Exit `json:"exit,omitempty"`
}

// Exit says how a process ended.
type Exit struct {
	// Status is what a shell would report.
	Status int `json:"status"`
	// Signal is the name, such as "KILL", of the signal that ended the process.
	Signal   string `json:"signal,omitempty"`
	TimedOut bool   `json:"timed_out,omitempty"`
	// Reason is set if the process could not be run, or if Paddock ended it or
	// one of its children.
	Reason string `json:"reason,omitempty"`
}

// AttachMode says what an attached caller may do.
type AttachMode string

// The modes of attachment.
const (
	// Control sends input and signals, and holds the process back so that no
	// output is lost. It takes over from any other caller in control.
	Control AttachMode = "control"
	// Follow reads output until the process ends, and never holds it back.
	Follow AttachMode = "follow"
	// Replay reads the output so far.
	Replay AttachMode = "replay"
)

// AttachRequest asks for a process's streams.
type AttachRequest struct {
	Mode AttachMode `json:"mode"`
	// Offset is how many bytes of output, of both streams together, to skip.
	Offset int64 `json:"offset,omitempty"`
	// NoWake leaves a paused sandbox so. The call then fails as Asleep.
	NoWake bool `json:"no_wake,omitempty"`
}

// Attachment is the first message of a stream.
type Attachment struct {
	Process Process `json:"process"`
	// InputReceived is the offset from which standard input goes on, and
	// InputConsumed how much of that has been passed to the process.
	InputReceived int64 `json:"input_received"`
	InputConsumed int64 `json:"input_consumed"`
	InputOpen     bool  `json:"input_open"`
}

// SignalRequest names a signal, such as "INT", "SIGINT" or "2".
type SignalRequest struct {
	Signal string `json:"signal"`
}

// ArchiveRequest says where in a sandbox a tar stream is read or written.
type ArchiveRequest struct {
	// Path is absolute, or relative to the sandbox's starting folder. When it is
	// read, the stream's first entry has its last element as its name, and the
	// others lie below. If it ends in "/." they are named from "." instead.
	Path Text `json:"path"`
	// Top, when writing, is the name of the stream's first entry. That goes into
	// Path if Path is a folder, and becomes Path if not, as with cp. Without Top,
	// the stream is unpacked in the folder Path, which is made if need be.
	Top Text `json:"top,omitempty"`
	// User is whose rights apply, and who owns new files, as in Command.
	User string `json:"user,omitempty"`
}

// CopyResult counts what was unpacked from a tar stream.
type CopyResult struct {
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
	// SkippedSpecial counts devices and pipes, and SkippedGit entries in or
	// named .git, that were left out.
	SkippedSpecial int64 `json:"skipped_special"`
	SkippedGit     int64 `json:"skipped_git"`
}

// ErrorTrailer is the HTTP trailer that holds an Error, as JSON, when a tar
// stream from a sandbox fails part way.
const ErrorTrailer = "Paddock-Error"
