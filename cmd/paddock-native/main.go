//go:build linux

// Command paddock-native keeps one sandbox of the process or container tier. The
// daemon starts it.
package main

import (
	"fmt"
	"os"
	"runtime"

	"github.com/paddock-sandbox/paddock/internal/driver/native/keeper"
)

// What confines a guest is set on one thread, which must be the one that starts the agent.
func init() { runtime.LockOSThread() }

func main() {
	if err := keeper.Main(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
