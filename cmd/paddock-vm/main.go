//go:build linux

// Command paddock-vm is the host's side of a microVM. By the name that the daemon
// gives it, it is a sandbox's bridge or becomes its confined monitor. The command
// line runs it to prepare a kernel.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/bridge"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/bridge/contract"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/monitor"
	"github.com/paddock-sandbox/paddock/internal/hostproc"
)

// Only the main thread is ended by its parent's death, and it must be the one to become the monitor.
func init() {
	if os.Args[0] == monitor.JailName {
		runtime.LockOSThread()
	}
}

func main() {
	if len(os.Args) == 4 && os.Args[1] == "prepare" {
		os.Exit(prepare(os.Args[2], os.Args[3]))
	}
	hostproc.AwaitRelease()
	run := monitor.Jail
	if os.Args[0] == contract.Name {
		run = bridge.Run
	}
	fmt.Fprintln(os.Stderr, run())
	os.Exit(1)
}

// prepare prints the kernel's name, or the error, as JSON.
func prepare(dir, deb string) int {
	syscall.Umask(0o022)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	name, err := microvm.Prepare(ctx, dir, deb)
	if err != nil {
		_ = json.NewEncoder(os.Stdout).Encode(api.AsError(err))
		return 1
	}
	_ = json.NewEncoder(os.Stdout).Encode(name)
	return 0
}
