// Package cli is the paddock command. It reaches the daemon through package
// client alone. Results go to stdout; all that Paddock says of itself goes to stderr.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	questions "github.com/paddock-sandbox/paddock/internal/check"
	"github.com/paddock-sandbox/paddock/internal/termsafe"
	"github.com/paddock-sandbox/paddock/internal/version"
)

// Exit statuses of Paddock's own.
const (
	statusFailed   = 1
	statusBadUsage = 2
	// statusPaddockFailed replaces both for the commands in passesStatusOn.
	statusPaddockFailed = 125
)

// passesStatusOn names the commands that exit with the status of a command in
// the sandbox, where 1 and 2 would be mistaken for that command's.
var passesStatusOn = []string{"run", "exec", "shell", "attach", "batch"}

// exitStatus is an error that ends the program with that status and no message.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// app is what all commands share.
type app struct {
	stdin, stdout, stderr *os.File
	client                *client.Client
	json                  bool
	// hostFlag is what --host said, and hostName what to call the host in use.
	hostFlag, hostName string
	// accepted is set once the command line has been understood.
	accepted   bool
	lastNotice atomic.Value
	// vet, if set, may change or refuse each finished request for a sandbox.
	vet func(context.Context, *api.CreateRequest, *workspaceOptions) error
	// abandoned is the id of the sandbox that a failed create removed. Its network log remains.
	abandoned string
}

// Main runs the command line and returns its exit status.
func Main(args []string) int {
	if len(args) > 0 && args[0] == questions.ProbeCommand {
		return questions.Probe(args[1:])
	}
	return execute(args, true)
}

func execute(args []string, mayRepeat bool) int {
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	root := a.rootCommand()
	root.SetArgs(a.takeHostFlag(args))
	cmd, err := root.ExecuteContextC(client.WithNotices(context.Background(), a.showNotice))
	if a.client != nil {
		defer a.client.Close()
	}
	// Such a sandbox refuses the first call that would use it, so nothing is done twice.
	if api.IsKind(err, api.InTransit) && !errors.Is(err, client.ErrLost) && mayRepeat {
		a.finishMoves(context.Background())
		return execute(args, false)
	}
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	status := statusFailed
	if _, misused := errors.AsType[badUsage](err); misused || !a.accepted {
		status, err = statusBadUsage, explainUsage(cmd, err)
	}
	a.report(err)
	if cmd.Parent() == root && slices.Contains(passesStatusOn, cmd.Name()) {
		return statusPaddockFailed
	}
	return status
}

// Commands returns the tree of commands, to make man pages and completions from.
func Commands() *cobra.Command { return new(app).rootCommand() }

func (a *app) rootCommand() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "paddock",
		Short: "Run commands and AI agents in a sandbox, on a copy of your project",
		Long: `Paddock runs commands and AI agents in a sandbox, on a copy of your project.
They see your compilers and none of your secrets, and their changes reach your
files only when you apply them.`,
		Example: `  paddock run -- make test     # run a command on a copy of this folder
  paddock run -- bash          # or look around
  paddock diff                 # see what it changed
  paddock apply                # take the changes`,
		Version:       version.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("paddock {{.Version}}\n")
	root.SetUsageTemplate(usageTemplate(root))
	root.SetFlagErrorFunc(explainFlagError)
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print the result as JSON")
	root.PersistentFlags().StringVar(&a.hostFlag, "host", "", "use the sandboxes of `HOST`: ssh://USER@SERVER, https://SERVER or a name")
	_ = root.RegisterFlagCompletionFunc("host", completeHosts) // the flag exists
	root.AddCommand(a.relayCommand(), a.secondCommand())

	addGroup(root, "Run", a.runSubcommand(), a.createSubcommand(), a.raceCommand(), a.batchCommand())
	addGroup(root, "Review the changes", a.reviewCommands()...)
	addGroup(root, "Work inside a sandbox", a.processCommands()...)
	addGroup(root, "Manage sandboxes", append(a.sandboxCommands(), a.uiCommand())...)
	addGroup(root, "Pause, fork and snapshot", a.savingCommands()...)
	addGroup(root, "Network and keys", a.netCommand(), a.secretCommand())
	addGroup(root, "Images and volumes", a.imageCommand(), a.volumeCommand())
	addGroup(root, "Other machines", a.hostCommand(), a.moveCommand())
	addGroup(root, "Serve SDKs and teams", a.serverCommands()...)
	addGroup(root, "Usage and cost", a.usageCommand(), a.costCommand())
	addGroup(root, "Paddock itself", a.doctorCommand(), a.checkCommand(), a.configCommand(), a.pruneCommand(), a.microvmCommand(), a.daemonCommand(), a.versionCommand())
	root.SetHelpCommandGroupID("Paddock itself")
	root.SetCompletionCommandGroupID("Paddock itself")
	a.complete(root)
	refuseUnknownTopics(root)
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// complete gives cmd, and each command below it, what all have in common.
func (a *app) complete(cmd *cobra.Command) {
	for _, child := range cmd.Commands() {
		a.complete(child)
	}
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = completeArguments
	}
	run := cmd.RunE
	if !cmd.Runnable() {
		cmd.Args, cmd.RunE = cobra.ArbitraryArgs, needsSubcommand
	}
	if run == nil {
		return // it has no use for a client
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		a.accepted = true
		if err := a.openClient(cmd); err != nil {
			return err
		}
		return run(cmd, args)
	}
}

// report prints an error and its next step.
func (a *app) report(err error) {
	failure := api.AsError(err)
	a.sayf("%s", failure.Message)
	if failure.Hint != "" {
		fmt.Fprintln(a.stderr, termsafe.Block(a.onHost(failure.Hint)))
	}
}

// showNotice begins on a clean line, which a progress line may have been drawn on.
func (a *app) showNotice(notice string) {
	if a.lastNotice.Swap(notice) == notice {
		return // a call that is being repeated
	}
	if term.IsTerminal(int(a.stderr.Fd())) {
		fmt.Fprint(a.stderr, "\r\x1b[K")
		defer fmt.Fprint(a.stderr, "\r") // the terminal may be raw
	}
	a.sayf("%s", termsafe.Line(notice))
}

// sayf prints a message of Paddock's own.
func (a *app) sayf(format string, args ...any) {
	fmt.Fprintln(a.stderr, "paddock: "+termsafe.Block(a.onHost(fmt.Sprintf(format, args...))))
}

func (a *app) printJSON(value any) error {
	encoder := json.NewEncoder(a.stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
