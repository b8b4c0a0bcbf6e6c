// Command paddockd is Paddock's daemon. The paddock command starts it when needed.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/daemon"
	"github.com/paddock-sandbox/paddock/internal/paths"
)

func main() {
	if err := run(); err != nil {
		failure := api.AsError(err)
		fmt.Fprintf(os.Stderr, "paddockd: %s\n%s\n", failure.Message, failure.Hint)
		os.Exit(1)
	}
}

func run() error {
	// The flags stand in for a default that cannot be found.
	dirs, noDefault := paths.Default()
	flag.Func("data", "the `folder` for all state", absolute(&dirs.Data))
	flag.Func("config", "the `folder` of the user's settings", absolute(&dirs.Config))
	serve := flag.Bool("serve", false, "also listen on TCP, as `paddock serve` does")
	flag.Parse()
	if dirs.Data == "" || dirs.Config == "" {
		return noDefault
	}
	// What it makes for guests must not depend on who happened to start it.
	syscall.Umask(0o022)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	if *serve {
		return daemon.Serve(ctx, dirs)
	}
	return daemon.Run(ctx, dirs)
}

func absolute(into *string) func(string) error {
	return func(value string) (err error) {
		*into, err = filepath.Abs(value)
		return err
	}
}
