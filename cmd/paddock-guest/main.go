//go:build linux

// Command paddock-guest is the first process of every sandbox.
package main

import (
	"fmt"
	"os"
	"runtime"

	"github.com/paddock-sandbox/paddock/internal/guest"
)

// The main thread must never be one of those that take on a user's rights.
func init() { runtime.LockOSThread() }

func main() {
	fmt.Fprintln(os.Stderr, "paddock-guest:", guest.Main())
	os.Exit(1)
}
