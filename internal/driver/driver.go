// Package driver is the contract between the sandbox lifecycle and an isolation
// tier. A driver turns a disk and limits into a running guest and its link.
package driver

import (
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"os"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image"
)

// Every link has the same two addresses, since no link meets another.
var (
	GuestAddr   = netip.MustParseAddr("198.18.0.2")
	GatewayAddr = netip.MustParseAddr("198.18.0.1")
)

const (
	// LinkMTU is the size of the largest packet on a link.
	LinkMTU = 65520
	// AgentPath is where the guest has the agent's program, read-only.
	AgentPath = "/.paddock/agent"
)

// ErrGone means that a guest is no longer running.
var ErrGone = errors.New("the sandbox's kernel is gone")

// ErrIncompatible means that a save is whole, but that its memory cannot run on this host.
var ErrIncompatible = errors.New("its memory cannot be restored")

// Driver starts guests of one isolation tier.
type Driver interface {
	// Probe finds out what the tier can do on this machine. It is called before the
	// tier's first use, after a failure, and for doctor. Agent is as in Spec.
	Probe(ctx context.Context, agent string) api.Tier
	// Start boots a guest whose PID 1 is the agent. If it fails, or ctx ends
	// first, nothing is left running.
	Start(ctx context.Context, spec Spec) (Guest, error)
	// Adopt returns the guest that an earlier daemon started in runDir, or ErrGone.
	Adopt(ctx context.Context, runDir string) (Guest, error)
	// Destroy ends whatever was started in runDir, even by a Start that was cut
	// short, and waits until it has gone. It is safe to repeat.
	Destroy(ctx context.Context, runDir string) error
}

// Spec is all that a driver needs to start a guest.
type Spec struct {
	// RunDir is an empty private folder for the driver's files of this run.
	RunDir string
	Image  image.Image
	// Layers are the sandbox's own, in the format of package layer, topmost
	// first. The guest writes to the first alone, which has its parent folder to
	// itself. Their default owner is the default user.
	Layers []string
	// WorkspaceBase, if set, is the plain folder that lies below /workspace.
	WorkspaceBase string
	Shares        []api.Share
	// VolumeBytes marks, by index, the shares that are volumes, and gives each its cap.
	VolumeBytes map[int]int64
	// Limits has every default filled in. The driver keeps the disk limit, and
	// tells the guest of the others.
	Limits api.Limits
	// Confine, if set, is given each host process that the driver starts, before
	// that starts any other, to put it under the remaining limits.
	Confine func(pid int) error `json:"-"`
	// Agent is the host path of the agent's program.
	Agent string
	// AgentConfig is what the agent reads from its standard input.
	AgentConfig json.RawMessage
	// Memory, if set, is a folder that Saver.Save filled. The guest goes on from
	// there, with the agent's configuration as it was. The disk must be as it was
	// then, and the folder is only read.
	Memory string
	// Verified, if set, is waited for before Memory is read. It lets the caller
	// check the save while the guest's processes come up.
	Verified func() error `json:"-"`
}

// Guest is a running sandbox.
type Guest interface {
	// Link is the host's end of the link: a SOCK_SEQPACKET socket with one IP
	// packet a message. The Guest owns it.
	Link() *os.File
	// PID is the host process that holds the guest's kernel.
	PID() int
	// MemoryUsed is the memory that the guest's processes hold, in bytes, as the
	// host sees it. It is cheap enough to poll.
	MemoryUsed() (int64, error)
	// CPUTime is how long the guest's processes have run, in all.
	CPUTime(ctx context.Context) (time.Duration, error)
	// Kill ends the guest without waiting. Destroy must still follow.
	Kill()
	// Done is closed once the guest has ended.
	Done() <-chan struct{}
	// Reason says why the guest ended, as far as the driver knows.
	Reason() string
	// Close lets go of the guest and leaves it running.
	Close() error
}

// Freezer is a Guest that can be held still. Its calls, and those of the two
// interfaces below, must take turns. Unless it is also a Pinner, its top layer is
// copied while it is frozen, and must then be complete on the host's disk.
type Freezer interface {
	// Freeze takes all CPU from the guest, and Thaw gives it back. Each may be repeated.
	Freeze(ctx context.Context) error
	Thaw(ctx context.Context) error
	// Frozen is not sure if an earlier daemon ended during Freeze or Thaw. The
	// caller must then find out, and say with Assume.
	Frozen() (frozen, sure bool)
	Assume(frozen bool) error
}

// Copier is a Freezer whose top layer is not quite in the format of package layer while it runs.
type Copier interface {
	Freezer
	// CopyTop makes the layer target, with the content of a frozen guest's top layer.
	CopyTop(ctx context.Context, target string) error
}

// Pinner is a Guest whose files can be shared without a copy.
type Pinner interface {
	Freezer
	// Pin renames a frozen guest's top layer to name, in the same folder, and gives
	// the guest a new one. If it succeeds, the old one never changes again, and may
	// be moved. After a failure the layer may have been renamed, and is then still
	// part of the disk, but must not be shared until another Pin has succeeded.
	Pin(ctx context.Context, name string) error
}

// Saver is a Guest whose memory can be kept. It is also a Pinner or a Copier.
type Saver interface {
	Freezer
	// Save writes a frozen guest's memory to an empty folder, and flushes its
	// files to its disk. The guest stays frozen and whole, also after a failure.
	Save(ctx context.Context, dir string) error
}
