package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

const completionTimeout = 2 * time.Second

// completeArguments offers sandboxes wherever a command's usage line has ID.
func completeArguments(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
	operands := slices.DeleteFunc(strings.Fields(cmd.Use)[1:], func(word string) bool { return word == "[flags]" })
	if len(operands) == 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	first := strings.Trim(operands[0], "[]")
	if first == "ID..." || first == "ID" && len(args) == 0 {
		return sandboxCompletions(cmd, args, prefix), cobra.ShellCompDirectiveNoFileComp
	}
	if cmd.Name() == "rollback" && len(args) == 1 {
		return completeSnapshots(cmd, nil, prefix)
	}
	return nil, cobra.ShellCompDirectiveDefault
}

func completeSnapshots(cmd *cobra.Command, given []string, prefix string) (completions []cobra.Completion, _ cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	if passive, err := passiveClient(cmd); err == nil {
		snapshots, _ := passive.Snapshots(ctx)
		for _, snapshot := range snapshots {
			if strings.HasPrefix(snapshot.Name, prefix) && !slices.Contains(given, snapshot.Name) {
				completions = append(completions, snapshot.Name)
			}
		}
	}
	return completions, cobra.ShellCompDirectiveNoFileComp
}

// sandboxCompletions stays silent on any failure, and a key press starts no daemon.
func sandboxCompletions(cmd *cobra.Command, given []string, prefix string) (completions []cobra.Completion) {
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	passive, err := passiveClient(cmd)
	if err != nil {
		return nil
	}
	sandboxes, _ := passive.List(ctx)
	for _, sandbox := range sandboxes {
		if slices.Contains(given, sandbox.ID) || slices.Contains(given, sandbox.Name) {
			continue
		}
		for _, ref := range []string{sandbox.Name, sandbox.ID} {
			if ref != "" && strings.HasPrefix(ref, prefix) {
				completions = append(completions, cobra.CompletionWithDesc(ref, string(sandbox.State)))
				break
			}
		}
	}
	return completions
}
