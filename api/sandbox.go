package api

import "time"

// Fixed places and names inside every sandbox.
const (
	WorkspaceDir = "/workspace"
	DefaultUser  = "user"
	DefaultHome  = "/home/user"
	DefaultUID   = 1000
	Hostname     = "paddock"
)

// State is where a sandbox is in its life.
type State string

// The states of a sandbox.
const (
	Starting State = "starting"
	Running  State = "running"
	Frozen   State = "frozen" // in memory, with no CPU
	Paused   State = "paused" // on disk, with its memory
	Stopped  State = "stopped"
	Crashed  State = "crashed"
	Removing State = "removing"
)

// CreateRequest describes a new sandbox. Its zero value is a valid request.
type CreateRequest struct {
	Name      string `json:"name,omitempty"`
	Image     string `json:"image,omitempty"`     // "host" if empty
	Isolation string `json:"isolation,omitempty"` // "gvisor" if empty
	Limits    Limits `json:"limits,omitzero"`
	// Env holds NAME=value pairs that every command starts with.
	Env       []Text        `json:"env,omitempty"`
	Workspace *Workspace    `json:"workspace,omitempty"`
	Shares    []Share       `json:"shares,omitempty"`
	Network   Network       `json:"network,omitzero"`
	Volumes   []VolumeMount `json:"volumes,omitempty"`
	// IdleMS is how long without calls, traffic or CPU use leads to a pause:
	// DefaultIdleMS if zero, or NeverIdle. The sandbox is frozen half way.
	IdleMS int64 `json:"idle_ms,omitempty"`
	// OnTimeout is OnTimeoutKill, the default, or OnTimeoutPause.
	OnTimeout string `json:"on_timeout,omitempty"`
	Setup     *Setup `json:"setup,omitempty"`
	Agent     *Agent `json:"agent,omitempty"`
	// Labels are what its usage can be grouped by. Forks have them too.
	Labels map[string]string `json:"labels,omitempty"`
	// HostTools tells the host image where the caller's own tools are.
	HostTools *HostTools `json:"host_tools,omitempty"`
}

// Limits caps what a sandbox uses. A zero field takes the default, which is
// kept as far as the host allows; a limit that is set is kept or refused.
type Limits struct {
	CPUs        float64 `json:"cpus,omitempty"`
	MemoryBytes int64   `json:"memory_bytes,omitempty"`
	DiskBytes   int64   `json:"disk_bytes,omitempty"`
	Processes   int     `json:"processes,omitempty"`
	// TimeoutMS is the wall time from each start until CreateRequest.OnTimeout happens.
	TimeoutMS int64 `json:"timeout_ms,omitempty"`
}

// Enforcement says what keeps each limit. An empty field means that nothing does.
type Enforcement struct {
	CPUs      string `json:"cpus"`
	Memory    string `json:"memory"`
	Disk      string `json:"disk"`
	Processes string `json:"processes"`
}

// Workspace says what a sandbox has at /workspace.
type Workspace struct {
	// Folder is the project's absolute path on the client's machine.
	Folder Text `json:"folder"`
	// Base names an uploaded copy of Folder. It is empty when the folder is
	// live, which is to say one of the sandbox's shares.
	Base string `json:"base,omitempty"`
	// Workdir is where commands start, relative to /workspace.
	Workdir Text `json:"workdir,omitempty"`
	// Include and Exclude are the patterns that chose the copy's files.
	Include []string `json:"include,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
}

// Share shows a live file or folder of the host inside a sandbox.
type Share struct {
	Source   Text `json:"source"` // absolute, on the host
	Target   Text `json:"target"` // absolute, in the sandbox
	Writable bool `json:"writable,omitempty"`
	// Hidden lists paths, relative to Source, that the sandbox can neither see nor make.
	Hidden []Text `json:"hidden,omitempty"`
	// Reserved repeats the hidden paths that do not exist, and that the host would obey if they did.
	Reserved []Text `json:"reserved,omitempty"`
	// Shadowed lists paths whose host files are hidden too, but where a sandbox may
	// make its own. Those never reach the host, and last until the sandbox stops.
	Shadowed []Text `json:"shadowed,omitempty"`
	// Replaced lists files that the sandbox sees read-only, with other content.
	Replaced []Replacement `json:"replaced,omitempty"`
	// GitDir marks Source as a git directory. Its hooks and configuration are
	// then read-only, as they are in any .git below a share.
	GitDir bool `json:"git_dir,omitempty"`
}

// Replacement is the content shown in place of a shared file.
type Replacement struct {
	Path    Text   `json:"path"` // relative to the share's source
	Content []byte `json:"content"`
	// Executable gives it the mode 0755 rather than 0644.
	Executable bool `json:"executable,omitempty"`
}

// HostTools is the part of the caller's environment that locates their tools.
type HostTools struct {
	// Daemons asks for the daemon's own tools in place of the rest, for a caller on another machine.
	Daemons bool   `json:"daemons,omitempty"`
	Home    string `json:"home"`
	Path    string `json:"path"`
	// Vars holds those of HostToolVars that the caller has set.
	Vars map[string]string `json:"vars,omitempty"`
}

// HostToolVars names the variables with which version managers are moved or pinned.
var HostToolVars = []string{
	"GOROOT", "GOPATH", "PYENV_ROOT", "PYENV_VERSION", "NVM_DIR", "RUSTUP_HOME", "CARGO_HOME",
	"MISE_DATA_DIR", "XDG_DATA_HOME", "JAVA_HOME", "XDG_CONFIG_HOME",
	"GOBIN", "GOMODCACHE", "GOTOOLCHAIN", "GOPRIVATE", "GONOPROXY", "GONOSUMDB",
	"RBENV_ROOT", "RBENV_VERSION", "RUSTUP_TOOLCHAIN", "ASDF_DATA_DIR", "SDKMAN_DIR", "HOMEBREW_PREFIX",
	"UV_PYTHON_INSTALL_DIR", "UV_TOOL_DIR", "PIPX_HOME", "PYTHONUSERBASE",
	"VOLTA_HOME", "FNM_DIR", "BUN_INSTALL", "PNPM_HOME", "NPM_CONFIG_PREFIX",
}

// Sandbox describes a sandbox.
type Sandbox struct {
	ID        string `json:"id"`
	Name      string `json:"name"`
	State     State  `json:"state"`
	Isolation string `json:"isolation"`
	Image     string `json:"image"`
	// Reason says why a sandbox is paused, stopped or crashed, when no one asked for it.
	Reason    string    `json:"reason,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	// ExpiresAt is when the timeout stops a running sandbox.
	ExpiresAt   time.Time     `json:"expires_at,omitzero"`
	Limits      Limits        `json:"limits"`
	Enforcement Enforcement   `json:"enforcement"`
	Workspace   *Workspace    `json:"workspace,omitempty"`
	Shares      []Share       `json:"shares,omitempty"`
	Network     Network       `json:"network"`
	Volumes     []VolumeMount `json:"volumes,omitempty"`
	// ImageDigest is the image that the name stood for when the sandbox took it.
	ImageDigest string `json:"image_digest,omitempty"`
	IdleMS      int64  `json:"idle_ms"`
	OnTimeout   string `json:"on_timeout"`
	// Parent is the id of the sandbox that this one is a copy of.
	Parent string `json:"parent,omitempty"`
	// Waiting is set while the sandbox waits its turn to start or wake. Reason then says for what.
	Waiting bool `json:"waiting,omitempty"`
	// Notice is something that went otherwise than asked at the latest start.
	Notice string `json:"notice,omitempty"`
	// Team is that of the key that made the sandbox. It is empty for the operator's own.
	Team   string            `json:"team,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	// Node names the one that has the sandbox, in a cluster's list.
	Node string `json:"node,omitempty"`
	// Agent names the coding agent that it was made for.
	Agent string `json:"agent,omitempty"`
	// Archive is set while the sandbox is archived.
	Archive *ArchiveInfo `json:"archive,omitempty"`
	// PID is the host's id for the process that holds a running sandbox's kernel.
	PID int `json:"pid,omitempty"`
}

// DaemonStatus describes a running daemon.
type DaemonStatus struct {
	PID       int       `json:"pid"`
	Version   string    `json:"version"`
	StartedAt time.Time `json:"started_at"`
	DataDir   string    `json:"data_dir"`
	Socket    string    `json:"socket"`
	Sandboxes int       `json:"sandboxes"`
	// Bucket is where sandboxes are archived, if anywhere.
	Bucket string `json:"bucket,omitempty"`
	// Goroutines shows whether the daemon leaks.
	Goroutines int `json:"goroutines"`
	// CPUs is how many processors the sandboxes share.
	CPUs int `json:"cpus"`

	Memory MemoryStatus `json:"memory"`
	Pool   PoolStatus   `json:"pool"`
}
