// Package wire is the protocol between the host and the guest agent.
//
// Each call is one TCP connection. The host sends a Request frame, and the agent
// answers with a Reply or an Error. Calls that attach to a process or move files
// go on with further frames. A saved sandbox keeps its old agent, so operations,
// fields and frame types may be added but never changed.
package wire

import "github.com/paddock-sandbox/paddock/api"

const (
	// Port is where the agent listens. It is below 1024 and has no other use.
	Port = 1023
	// Version rises when a request gains something that an older agent must not ignore.
	Version = 1
	// HostKernelVariable is set in the environment of an agent that shares the host's kernel.
	HostKernelVariable = "PADDOCK_HOST_KERNEL"
)

// Config is what the agent reads, as JSON, from its standard input.
type Config struct {
	// Token must come with every request.
	Token string `json:"token"`
	// Gateway is the only source address that is accepted.
	Gateway string `json:"gateway"`
	// Env holds NAME=value pairs for every command. Later pairs win.
	Env []api.Text `json:"env,omitempty"`
	// Workdir is where commands start. It defaults to the user's home.
	Workdir api.Text `json:"workdir,omitempty"`
	// User, as in api.Command, takes the place of api.DefaultUser.
	User string `json:"user,omitempty"`
	// MaxProcesses, if set, caps the processes and threads of all commands together.
	MaxProcesses int `json:"max_processes,omitempty"`
}

// Op names a call.
type Op string

// The calls, each with what it replies.
const (
	OpHello       Op = "hello"        // Hello
	OpConfigure   Op = "configure"    // nothing
	OpShutdown    Op = "shutdown"     // nothing
	OpKillLargest Op = "kill_largest" // Victim
	OpStart       Op = "start"        // api.Process; with Attach, as OpAttach
	OpAttach      Op = "attach"       // api.Attachment, then the process's frames
	OpList        Op = "list"         // []api.Process
	OpDial        Op = "dial"         // nothing, then a Tunnel
	OpSignal      Op = "signal"       // nothing
	OpKill        Op = "kill"         // api.Process
	OpReadTar     Op = "read_tar"     // nothing, then Data frames and End
	OpWriteTar    Op = "write_tar"    // nothing; then, after the host's Data frames and End, api.CopyResult
)

// Request opens a call.
type Request struct {
	Version int    `json:"version"`
	Token   string `json:"token"`
	Op      Op     `json:"op"`

	Command   *api.Command        `json:"command,omitempty"`
	Process   string              `json:"process,omitempty"`
	Attach    *api.AttachRequest  `json:"attach,omitempty"`
	Port      int                 `json:"port,omitempty"`
	Signal    string              `json:"signal,omitempty"`
	Reason    string              `json:"reason,omitempty"`
	Configure *Configure          `json:"configure,omitempty"`
	Archive   *api.ArchiveRequest `json:"archive,omitempty"`
	Shared    *Shared             `json:"shared,omitempty"`
	Listen    *Listen             `json:"listen,omitempty"`
	Steer     *Steer              `json:"steer,omitempty"`
	File      *File               `json:"file,omitempty"`
	Watcher   *Watcher            `json:"watcher,omitempty"`
}

// Configure gives a guest to a sandbox other than the one that started it: a
// fork, or the taker of a pooled guest.
type Configure struct {
	// Config replaces the agent's, but for its gateway and limits.
	Config Config `json:"config"`
	// Detach detaches every command, since their callers stay with the original.
	Detach bool `json:"detach,omitempty"`
}

// Hello describes an agent.
type Hello struct {
	Version int `json:"version"`
	// Cgroups is set if each command has a cgroup, without which
	// Config.MaxProcesses is not kept.
	Cgroups bool `json:"cgroups"`
}

// Victim is the process that OpKillLargest ended.
type Victim struct {
	PID           int    `json:"pid"`
	Name          string `json:"name"`
	ResidentBytes int64  `json:"resident_bytes"`
}
