//go:build linux

// Command paddock-guest is the first process of every sandbox.
package main

import (
	"fmt"
	"os"
	"runtime"

	"github.com/paddock-sandbox/paddock/internal/guest"
	"github.com/paddock-sandbox/paddock/internal/guest/machine"
	"github.com/paddock-sandbox/paddock/internal/guest/machine/bootwire"
)

// The main thread must never be one of those that take on a user's rights.
func init() { runtime.LockOSThread() }

func main() {
	fmt.Fprintln(os.Stderr, "paddock-guest:", run())
	os.Exit(1)
}

// run returns only on failure.
func run() error {
	switch last := os.Args[len(os.Args)-1]; {
	case os.Args[0] == bootwire.Init && os.Getpid() == 1:
		return machine.Init()
	case os.Args[0] == bootwire.Modprobe:
		if err := machine.Modprobe(last); err != nil {
			return err
		}
		os.Exit(0)
	case last == machine.EnterArg && os.Getpid() == 1:
		start, err := machine.Enter()
		if err != nil {
			return err
		}
		return guest.MainWithin(start.MemoryBytes)
	}
	return guest.Main()
}
