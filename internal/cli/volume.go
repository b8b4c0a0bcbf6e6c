package cli

import (
	"cmp"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
)

func (a *app) volumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:        "volume",
		SuggestFor: []string{"volumes"},
		Short:      "Keep folders that outlive sandboxes, and share them",
		Example: `  paddock volume create cache --size 5G
  paddock run --volume cache:/home/user/.cache -- make`,
	}
	cmd.AddCommand(a.volumeCreateCommand(), a.volumeListCommand(), &cobra.Command{
		Use: "rm NAME...", Aliases: []string{"remove"}, Short: "Remove volumes that no sandbox has, with their files",
		Example: "  paddock volume rm cache", Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, names []string) error {
			return a.removeEach(cmd.Context(), names, ofName, a.client.RemoveVolume)
		},
	})
	return cmd
}

func (a *app) volumeCreateCommand() *cobra.Command {
	var size string
	cmd := &cobra.Command{
		Use: "create [flags] NAME", Short: "Make an empty volume", Example: "  paddock volume create data --size 20G", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			bytes, err := config.Size(size)
			if err != nil {
				return badUsage{api.Errorf(api.Invalid, "--size: %w", err)}
			}
			volume, err := a.client.CreateVolume(cmd.Context(), api.CreateVolumeRequest{Name: args[0], SizeBytes: bytes})
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(volume)
			}
			return a.printColumns([][]string{{volume.Name}})
		},
	}
	cmd.Flags().StringVar(&size, "size", "10G", "let all sandboxes together keep at most `SIZE` in it")
	return cmd
}

func (a *app) volumeListCommand() *cobra.Command {
	return &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List volumes", Example: "  paddock volume ls", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			volumes, err := a.client.Volumes(cmd.Context())
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printJSON(volumes)
			case len(volumes) == 0:
				a.sayf("there are no volumes. Make one with `paddock volume create NAME`.")
				return nil
			}
			rows := [][]string{{"NAME", "USED", "SIZE", "CREATED", "USED BY"}}
			for _, v := range volumes {
				users := cmp.Or(strings.Join(v.UsedBy, ", "), "-")
				rows = append(rows, []string{v.Name, formatBytes(v.UsedBytes), formatBytes(v.SizeBytes), humanize.Time(v.CreatedAt), users})
			}
			return a.printColumns(rows)
		},
	}
}

func describeMount(mount api.VolumeMount) string {
	if mount.ReadOnly {
		return mount.Name + " at " + string(mount.Target) + ", read-only"
	}
	return mount.Name + " at " + string(mount.Target) + ", writable"
}
