//go:build linux

package keeper

import (
	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver/native/owners"
)

// The parts that the program plays, by its first argument.
const (
	RoleKeeper  = "keep"
	RoleJob     = "job" // followed by an owners.Job, as JSON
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
	// Trial ends the sandbox as soon as it has started. No later daemon would look for it.
	Trial bool
}
