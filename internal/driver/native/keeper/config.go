//go:build linux

package keeper

import (
	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver/launch"
	"github.com/paddock-sandbox/paddock/internal/driver/native/owners"
)

// The parts that the program plays, by its first argument.
const (
	RoleKeeper  = "keep"
	RoleJob     = "job"  // followed by an owners.Job, as JSON
	RoleDump    = "dump" // followed by CRIU's path, the agent's id in the keeper's namespace, and a folder
	roleConfine = "confine"
)

// The descriptors that a keeper starts with.
const (
	// BootFD is a packet socket. The driver sends trees, and then the Config as a
	// file. The keeper answers as it does to Hello, once the agent runs.
	BootFD      = 3 + iota
	GuestLinkFD // the guest's end of the link
	HostLinkFD  // the host's end, to be kept open
	ControlFD   // a listening socket, for requests
)

// The messages on BootFD.
const (
	TreesMessage  = "trees"
	ConfigMessage = "config"
	// MaxFDs is how many descriptors one message carries.
	MaxFDs = 200
)

// A request is one message, and so is its answer: the guest's state, or what went wrong.
const (
	Hello  = "hello" // the answer comes with descriptors
	Freeze = "freeze"
	Thaw   = "thaw"
	// Lend is answered twice: with Lent and the agent's id, and with the state once the loan has ended.
	Lend = "lend"
	Lent = "lent "

	Running = "running"
	Frozen  = "frozen"
)

// The descriptors that come with the answer to Hello.
const (
	HandedLink    = iota
	HandedProc    // a /proc of the keeper and the guest alone
	HandedShm     // the guest's /dev/shm
	HandedPackets // the socket on the guest's network device
	HandedMounts  // the keeper's mount namespace
	HandedCount
)

// Source is a file or folder of the host.
type Source struct {
	Path api.Text
	// Tree, unless it is zero, numbers a mount of it that the driver sent.
	Tree int `json:",omitempty"`
}

// Bind is an image.Bind.
type Bind struct {
	Source
	Target    string
	UserOwned bool `json:",omitempty"`
}

// Share is a share or a volume.
type Share struct {
	api.Share
	From Source
	// VolumeBytes is a volume's cap, and zero for a share.
	VolumeBytes int64 `json:",omitempty"`
}

// Needs is what saved processes expect of the guest's files.
type Needs struct {
	Mounts []string          `json:"mounts"`
	Files  []launch.HostFile `json:"files"`
	// Pipes are the named ones that are open. An archive or a merged layer has none.
	Pipes []api.Text `json:"pipes,omitempty"`
}

// Restore describes a save.
type Restore struct {
	Needs
	Criu   string
	Images Source
}

// Config describes one sandbox.
type Config struct {
	Owners owners.Map
	// Top is the name of the top layer in the folder Layers.
	Layers Source
	Top    string
	// Own and Image are the layers below it, topmost first, with their views.
	Own, Image []Source
	// Trust is the image's first layer, which alone adds to the agent's folder.
	Trust         *Source
	Binds         []Bind
	WorkspaceBase *Source
	Shares        []Share
	Agent, Helper Source
	AgentConfig   []byte
	Limits        api.Limits
	// HostCPUs is how many the daemon may use. A keeper with fewer has been pinned.
	HostCPUs int
	// Runc, if set, is the program that starts the guest.
	Runc string
	// Saves is set for a guest under runc that may be lent to CRIU.
	Saves bool
	// Restore, if set, brings the guest back from a save instead.
	Restore *Restore
	// Trial ends the sandbox as soon as it has started. No later daemon would look for it.
	Trial bool
}
