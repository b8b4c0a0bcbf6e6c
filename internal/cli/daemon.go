package cli

import (
	"errors"
	"fmt"
	"runtime"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/version"
)

func (a *app) daemonCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "daemon",
		Short: "See or stop the background process that manages sandboxes",
		Long: `The daemon manages your sandboxes. It starts by itself when a command needs it.
Sandboxes go on without it, and the next daemon adopts them.`,
	}
	cmd.AddCommand(&cobra.Command{
		Use:   "status",
		Short: "Describe the daemon; fails if none is running",
		Args:  cobra.NoArgs,
		RunE:  a.daemonStatus,
	}, &cobra.Command{
		Use:   "stop",
		Short: "Stop the daemon, and leave the sandboxes running",
		Args:  cobra.NoArgs,
		RunE:  a.daemonStop,
	})
	return cmd
}

func (a *app) daemonStatus(cmd *cobra.Command, _ []string) error {
	passive, err := passiveClient(cmd)
	if err != nil {
		return err
	}
	status, err := passive.DaemonStatus(cmd.Context())
	if err != nil {
		return err
	}
	if status.Version != version.Version {
		a.sayf("the daemon is not this version (%s). `paddock daemon stop` makes way for it; sandboxes go on.", version.Version)
	}
	if a.json {
		return a.printJSON(status)
	}
	return a.printColumns([][]string{
		{"PID", strconv.Itoa(status.PID)},
		{"Version", status.Version},
		{"Started", describeTime(status.StartedAt)},
		{"Sandboxes", strconv.Itoa(status.Sandboxes)},
		{"Memory", describeMemory(status.Memory)},
		{"Pool", describePool(status.Pool)},
		{"State", status.DataDir},
		{"Socket", status.Socket},
	})
}

func (a *app) daemonStop(cmd *cobra.Command, _ []string) error {
	err := a.client.StopDaemon(cmd.Context())
	if err != nil && !errors.Is(err, client.ErrNoDaemon) {
		return err
	}
	if a.json {
		return a.printJSON(map[string]bool{"was_running": err == nil})
	}
	if err != nil {
		a.sayf("the daemon was not running")
	}
	return nil
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print Paddock's version",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if a.json {
				return a.printJSON(map[string]string{
					"version": version.Version, "go": runtime.Version(), "os": runtime.GOOS, "arch": runtime.GOARCH,
				})
			}
			_, err := fmt.Fprintln(a.stdout, "paddock", version.Version)
			return err
		},
	}
}
