package cli

import (
	"cmp"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
)

var prunedKinds = map[string]string{
	"cache_mounts": "cache mounts of builds", "layer_views": "copies of layers that have gone",
	"bases": "copies of projects", "layers": "layers left by a crash", "host_images": "old host images",
	"network_logs": "logs of removed sandboxes", "images": "unnamed images and their layers", "builds": "older builds of Paddock",
}

func (a *app) pruneCommand() *cobra.Command {
	var request api.PruneRequest
	cmd := &cobra.Command{
		Use:        "prune [flags]",
		SuggestFor: []string{"gc", "clean"},
		Short:      "Free the disk that nothing refers to",
		Long: `Free the disk that nothing refers to: cached copies of projects, unnamed images, the cache
of image build, older builds of Paddock, and the network logs of removed sandboxes.

It never removes a sandbox, a snapshot, a volume or a named image, and it is safe
while other commands run. A project's next copy takes longer once.`,
		Example: "  paddock prune --dry-run\n  paddock prune",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			progress := a.startProgress("Pruning")
			result, err := a.client.Prune(cmd.Context(), request)
			progress.done()
			if err != nil {
				return err
			}
			return a.printPruned(result)
		},
	}
	cmd.Flags().BoolVarP(&request.DryRun, "dry-run", "n", false, "only show what would be freed")
	return cmd
}

func (a *app) printPruned(result *api.PruneResult) error {
	if a.json {
		return a.printJSON(result)
	}
	if len(result.Freed) == 0 {
		a.sayf("there is nothing to free")
		return nil
	}
	rows := [][]string{{"WHAT", "COUNT", "SIZE"}}
	for _, freed := range result.Freed {
		rows = append(rows, []string{cmp.Or(prunedKinds[freed.Kind], freed.Kind), strconv.Itoa(freed.Count), formatBytes(freed.Bytes)})
	}
	err := a.printColumns(rows)
	if result.DryRun {
		a.sayf("would free %s", formatBytes(result.Bytes))
	} else {
		a.sayf("freed %s", formatBytes(result.Bytes))
	}
	return err
}
