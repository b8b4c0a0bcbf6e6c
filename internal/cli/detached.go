package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
)

const shownCommandRunes = 80

func (a *app) psCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "ps ID",
		Short: "List the commands that were started in a sandbox",
		Long:  "List the commands that are running in a sandbox, and the latest detached ones that ended.",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			processes, err := a.client.Processes(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(processes)
			}
			rows := [][]string{{"PROCESS", "PID", "USER", "STARTED", "STATE", "COMMAND"}}
			for _, p := range processes {
				rows = append(rows, []string{p.ID, strconv.Itoa(p.PID), p.User, humanize.Time(p.StartedAt), processState(p), commandLine(p.Argv)})
			}
			return a.printColumns(rows)
		},
	}
}

func processState(p api.Process) string {
	switch {
	case p.Exit == nil:
		return "running"
	case p.Exit.TimedOut:
		return "timed out"
	case p.Exit.Signal != "":
		return "killed (" + p.Exit.Signal + ")"
	}
	return fmt.Sprintf("exited (%d)", p.Exit.Status)
}

func commandLine(argv []api.Text) string {
	words := api.Strings(argv)
	for i, word := range words {
		if word == "" || strings.ContainsAny(word, " \t\n") {
			words[i] = "'" + word + "'"
		}
	}
	line := strings.Join(words, " ")
	if runes := []rune(line); len(runes) > shownCommandRunes {
		return string(runes[:shownCommandRunes-3]) + "..."
	}
	return line
}

func (a *app) logsCommand() *cobra.Command {
	var follow bool
	cmd := &cobra.Command{
		Use:   "logs [flags] ID [PROCESS]",
		Short: "Print the output of a detached command",
		Long:  "Print the last 1 MiB of a command's output. Without PROCESS, that of the latest detached one.",
		Args:  cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			process, err := a.chooseProcess(cmd.Context(), args)
			if err != nil {
				return err
			}
			request := api.AttachRequest{Mode: api.Replay}
			if follow {
				request.Mode = api.Follow
			}
			streams := client.Streams{Stdout: a.stdout, Stderr: a.stderr, Dropped: a.reportDropped}
			if a.json {
				streams = a.logRecords()
			}
			exit, err := a.client.Attach(cmd.Context(), args[0], process, request, streams)
			if exit != nil && exit.Reason != "" {
				a.sayf("%s", exit.Reason)
			}
			return err
		},
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the command ends")
	return cmd
}

// chooseProcess takes ID [PROCESS].
func (a *app) chooseProcess(ctx context.Context, args []string) (string, error) {
	if len(args) > 1 {
		return args[1], nil
	}
	processes, err := a.client.Processes(ctx, args[0])
	if err != nil {
		return "", err
	}
	for _, p := range slices.Backward(processes) {
		if p.Detached {
			return p.ID, nil
		}
	}
	return "", api.Errorf(api.NotFound, "sandbox %s has no detached process", args[0]).
		WithHint("Start one with `paddock exec --detach %s -- CMD`.", args[0])
}

func (a *app) attachCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "attach ID [PROCESS]",
		Short: "Connect to a detached command",
		Long: `Connect your input, output and signals to a command, starting with the output that
it has kept. Without PROCESS, to the latest detached one. The exit status is the command's.

If the command has a terminal (exec --detach --tty), ` + detachKeyName + ` leaves it running.
Ctrl-C goes to the command; to watch with no risk of that, use logs -f.`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			process, err := a.chooseProcess(cmd.Context(), args)
			if err != nil {
				return err
			}
			return statusOrError(a.converse(cmd.Context(), true, func(ctx context.Context, streams client.Streams) (*api.Exit, error) {
				return a.client.Attach(ctx, args[0], process, api.AttachRequest{Mode: api.Control}, streams)
			}))
		},
	}
}

func (a *app) killCommand() *cobra.Command {
	var signal string
	cmd := &cobra.Command{
		Use:   "kill [flags] ID PROCESS...",
		Short: "End a command, and all that it started",
		Long: `End a command and all that it started: with SIGTERM, and after 3 seconds with SIGKILL.
PROCESS is an id from exec --detach or ps. To end a whole sandbox, use stop or rm.`,
		Args: cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			var failures []error
			for _, process := range args[1:] {
				var err error
				if signal != "" {
					err = a.client.Signal(cmd.Context(), args[0], process, signal)
				} else {
					_, err = a.client.Kill(cmd.Context(), args[0], process)
				}
				failures = append(failures, err)
			}
			return errors.Join(failures...)
		},
	}
	cmd.Flags().StringVarP(&signal, "signal", "s", "", "only send this `signal` to the command's process group")
	return cmd
}

// logRecord is one line of logs --json.
type logRecord struct {
	Stream  string   `json:"stream,omitempty"`
	Data    api.Text `json:"data,omitempty"`
	Dropped int64    `json:"dropped_bytes,omitempty"`
}

type logWriter struct {
	lines  *json.Encoder
	stream string
}

func (w logWriter) Write(data []byte) (int, error) {
	if err := w.lines.Encode(logRecord{Stream: w.stream, Data: api.Text(data)}); err != nil {
		return 0, err
	}
	return len(data), nil
}

func (a *app) logRecords() client.Streams {
	lines := json.NewEncoder(a.stdout)
	return client.Streams{
		Stdout: logWriter{lines, "stdout"}, Stderr: logWriter{lines, "stderr"},
		Dropped: func(size int64) { _ = lines.Encode(logRecord{Dropped: size}) }, // the next write fails too
	}
}
