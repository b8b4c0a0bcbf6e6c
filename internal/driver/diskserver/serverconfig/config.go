// Package serverconfig is what a driver hands to its file server.
package serverconfig

import (
	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image"
)

// The descriptors that the file server starts with.
const (
	ConfigFD  = 3 + iota // Config, as JSON
	LinkFD               // the host's end of the link, to be kept open
	ControlFD            // a listening socket, for requests
	// FirstMountFD is the first of the driver's own. gVisor has one for the root and one for each share.
	FirstMountFD
)

// A request is one message, and so is its answer: Done, or what went wrong.
const (
	GetLink = "link" // LinkFD comes with the answer
	Pin     = "pin " // followed by the name for the top layer; see driver.Pinner
	Done    = "ok"
)

// HostTree is where the server has the image's binds, at their guest paths.
const HostTree = "/host"

// Config describes one sandbox's files.
type Config struct {
	// Stage is an empty folder, over which the server builds its own root.
	Stage       string
	Layers      []string // the sandbox's own, topmost first
	ImageLayers []string
	Binds       []image.Bind
	Shares      []api.Share
	VolumeBytes map[int]int64 // as in driver.Spec
	// Owner is who the shares, and the binds that are the user's, belong to.
	Owner image.Account
	// Omit lists top-level names that no image layer but the first may have.
	Omit []string
	// Fixed folders cannot be removed or renamed, and ReadOnly ones not changed.
	Fixed, ReadOnly []string
	Restoring       bool // the guest goes on from its saved memory
	DiskBytes       int64
}
