// Package cli is the paddock command. It reaches the daemon through package
// client alone. Results go to stdout; all that Paddock says of itself goes to stderr.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/termsafe"
)

// statusPaddockFailed is the status of run and exec when Paddock itself fails.
const statusPaddockFailed = 125

// exitStatus is an error that ends the program with that status and no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// app is what all commands share.
type app struct {
	stdin, stdout, stderr *os.File
	client                *client.Client
	json                  bool
}

// Main runs the command line and returns its exit status.
func Main(args []string) int {
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	root := a.rootCommand()
	root.SetArgs(args)
	err := root.ExecuteContext(context.Background())
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	failure := api.AsError(err)
	a.sayf("%s", failure.Message)
	if failure.Hint != "" {
		fmt.Fprintln(a.stderr, termsafe.Block(failure.Hint))
	}
	return statusPaddockFailed
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "paddock",
		Short:         "Run commands and AI agents in a sandbox, on a copy of your project",
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(*cobra.Command, []string) (err error) {
			a.client, err = client.New()
			return err
		},
	}
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print the result as JSON")
	root.AddCommand(a.sandboxCommands()...)
	root.AddCommand(a.processCommands()...)
	root.AddCommand(a.reviewCommands()...)
	return root
}

// sayf prints a message of Paddock's own.
func (a *app) sayf(format string, args ...any) {
	fmt.Fprintln(a.stderr, "paddock: "+termsafe.Block(fmt.Sprintf(format, args...)))
}

func (a *app) printJSON(value any) error {
	encoder := json.NewEncoder(a.stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
