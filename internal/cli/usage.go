package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/suggest"
)

// badUsage marks an error as a fault in the command line that a command found by itself.
type badUsage struct{ error }

func (b badUsage) Unwrap() error { return b.error }

// usageTemplate is cobra's, without the line that offers a group of commands as a command.
func usageTemplate(root *cobra.Command) string {
	return strings.Replace(root.UsageTemplate(), "{{if .Runnable}}", "{{if not .HasAvailableSubCommands}}", 1)
}

// explainUsage adds the next step to a fault in the command line.
func explainUsage(cmd *cobra.Command, err error) error {
	failure := api.AsError(err)
	if failure.Hint != "" {
		return err
	}
	// Cobra counts arguments in words that help no one.
	if strings.Contains(failure.Message, "arg(s)") || strings.HasPrefix(failure.Message, "unknown command") {
		failure.Message = "wrong number of arguments for " + cmd.Name()
	}
	return failure.WithHint("Usage: %s\nSee `%s --help`.", cmd.UseLine(), cmd.CommandPath())
}

func explainFlagError(cmd *cobra.Command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		if _, ours := invalid.GetFlag().Value.(*settingFlag); ours {
			// Not pflag's own message: it repeats the value, which may be a key.
			return api.Errorf(api.Invalid, "--%s: %w", invalid.GetFlag().Name, invalid.Unwrap()).
				WithHint("See `%s --help`.", cmd.CommandPath())
		}
	}
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	if cmd.HasSubCommands() && cmd.Flags().NArg() > 0 {
		return needsSubcommand(cmd, cmd.Flags().Args()) // the command was mistyped, not its flag
	}
	var names []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	if near := suggest.Nearest(unknown.GetSpecifiedName(), names); near != "" {
		return api.Errorf(api.Invalid, "%w", err).WithHint("Did you mean --%s?", near)
	}
	return err
}

// needsSubcommand is the action of a command that only holds others.
func needsSubcommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return cmd.Help()
	}
	hint := fmt.Sprintf("See `%s --help` for the commands.", cmd.CommandPath())
	if near := nearestCommand(cmd, args[0]); near != "" {
		hint = fmt.Sprintf("Did you mean `%s %s`?", cmd.CommandPath(), near)
	} else if !cmd.HasParent() {
		hint = fmt.Sprintf("To run it in a sandbox, type `paddock run -- %s`. %s", args[0], hint)
	}
	return api.Errorf(api.Invalid, "unknown command %q", args[0]).WithHint("%s", hint)
}

func nearestCommand(parent *cobra.Command, word string) string {
	var names []string
	for _, cmd := range parent.Commands() {
		if slices.Contains(cmd.SuggestFor, word) {
			return cmd.Name()
		}
		if !cmd.Hidden {
			names = append(names, cmd.Name())
		}
	}
	return suggest.Nearest(word, names)
}

// refuseUnknownTopics mends cobra's own two commands, which answer a word that
// they do not know with a page of help and success.
func refuseUnknownTopics(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = knownTopic
		case "completion":
			cmd.Args, cmd.RunE = cobra.ArbitraryArgs, needsSubcommand
		}
	}
}

func knownTopic(help *cobra.Command, words []string) error {
	topic, rest, err := help.Root().Find(words)
	if err != nil || len(rest) == 0 || !topic.HasSubCommands() {
		return err
	}
	hint := fmt.Sprintf("See `%s --help` for the commands.", topic.CommandPath())
	if near := nearestCommand(topic, rest[0]); near != "" {
		hint = fmt.Sprintf("Did you mean `%s %s --help`?", topic.CommandPath(), near)
	}
	return api.Errorf(api.Invalid, "there is no help on %q", rest[0]).WithHint("%s", hint)
}
