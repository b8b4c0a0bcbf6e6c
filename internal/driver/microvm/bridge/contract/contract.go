// Package contract is what the microVM driver and its bridge agree on, beyond package serverconfig.
package contract

import "github.com/paddock-sandbox/paddock/internal/driver/diskserver/serverconfig"

// The bridge's own descriptors.
const (
	FilesFD        = serverconfig.FirstMountFD + iota // a stream of FUSE messages
	MonitorFilesFD                                    // its other end, to take back what the monitor has not read
	FramesFD                                          // a stream of Ethernet frames, each after its length
	PacketsFD                                         // the guest's end of the link
	InitFD                                            // the channel to the guest's init, kept for the next daemon
	SavedFD                                           // what Save wrote, for a guest that is restored
)

// FilesBuffer is the most that the file channel holds, so that one read takes it all back.
const FilesBuffer = 128 << 10

// The bridge's own requests.
const (
	Hold   = "hold" // handle no request of the guest
	GoOn   = "go on"
	IsHeld = "held?"
	Settle = "settle" // answered with No while bytes still move
	Save   = "save"   // answered with a stream, EndOfSave, and then as usual

	No        = "no"
	EndOfSave = "\x00end of save\x00"
)

// GuestMAC is every machine's address, since no link meets another.
var GuestMAC = [6]byte{0x02, 0, 0, 0, 0, 0x02}

// Name is that under which the helper program must run the bridge.
const Name = "paddock-bridge"
