//go:build linux

// Package monitor is the contract between the microVM driver and the program
// that runs a virtual machine, and the jail in which any such program runs.
package monitor

import (
	"context"
	"os"
)

// The descriptors that a monitor starts with. Those that do not apply are closed.
const (
	jailFD    = 3 + iota
	MemoryFD  // read-only. The monitor maps its start privately, as the machine's memory
	ControlFD // a listening socket, for the calls of Monitor
	FilesFD   // the serial ports of package bootwire
	InitFD
	FramesFD  // Ethernet frames, each after its length
	ConsoleFD // the guest's console, to append to
	DevicesFD // a pipe with what SaveDevices wrote, for a machine that is restored
	kernelFD
	initrdFD
	kvmFD
)

// Where a machine that boots finds its files.
const (
	KernelPath = "/kernel"
	InitrdPath = "/initrd"
)

// Machine is the hardware, which a save and its restore must agree on.
type Machine struct {
	MemoryBytes int64 `json:"memory_bytes"`
	CPUs        int   `json:"cpus"`
	Emulated    bool  `json:"emulated"`
}

// Monitor is one program's way of running machines. Control is the path of the socket at ControlFD.
type Monitor interface {
	// Version changes when saves may no longer be restored. It fails, with a hint, if the program is missing.
	Version(ctx context.Context) (string, error)
	// Program boots the machine, or else restores it and lets it run.
	Program(machine Machine, boot bool) Program
	// SetRunning stops or continues the processors. It may be repeated.
	SetRunning(ctx context.Context, control string, running bool) error
	// IsRunning returns after the monitor has dealt with all that it had read.
	IsRunning(ctx context.Context, control string) (bool, error)
	// SaveDevices writes all of a stopped machine but its memory.
	SaveDevices(ctx context.Context, control string, to *os.File) error
}

// Program is what a jail runs. It must lie under /usr.
type Program struct {
	Args []string
	// OpensMemory is for a program that takes its memory file only by path, and opens
	// it for writing even to map it privately. It is given MemoryFD instead, as descriptor 0.
	OpensMemory bool
}
