package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
)

func (a *app) imageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:        "image",
		SuggestFor: []string{"images", "pull", "push"},
		Short:      "Build, pull, import and export the images that sandboxes start from",
		Example: `  paddock run --image python:3.13 -- python    # pulls it if need be
  paddock image import app.tar -t app
  paddock image ls`,
	}
	cmd.AddCommand(
		a.imageBuildCommand(),
		a.imagePullCommand(), a.imageImportCommand(), a.imageListCommand(), a.imageInspectCommand(), a.imageTagCommand(),
		a.imageRemoveCommand(), a.imagePushCommand(), a.imageExportCommand(), a.imageSwitchCommand(),
	)
	return cmd
}

func (a *app) imageListCommand() *cobra.Command {
	return &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List images, newest first", Example: "  paddock image ls", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			images, err := a.client.Images(cmd.Context())
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printJSON(images)
			case len(images) == 0:
				a.sayf("there are no images but `host`. Get one with `paddock image pull NAME`.")
				return nil
			}
			return a.printColumns(imageRows(images))
		},
	}
}

func imageRows(images []api.Image) [][]string {
	rows := [][]string{{"NAME", "DIGEST", "SIZE", "ADDED", "USERS", "TEMPLATE"}}
	for _, image := range images {
		if len(image.Names) == 0 {
			image.Names = []string{"-"}
		}
		for _, name := range image.Names {
			digest := fmt.Sprintf("%.12s", strings.TrimPrefix(image.Digest, "sha256:"))
			rows = append(rows, []string{name, digest, formatBytes(image.SizeBytes), humanize.Time(image.AddedAt), strconv.Itoa(len(image.UsedBy)), templateMark(image)})
		}
	}
	return rows
}

func (a *app) imageInspectCommand() *cobra.Command {
	return &cobra.Command{
		Use: "inspect IMAGE", Short: "Describe an image", Example: "  paddock image inspect python:3.13", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			image, err := a.client.InspectImage(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(image)
			}
			return a.printColumns(imageFacts(image))
		},
	}
}

func imageFacts(image *api.Image) (rows [][]string) {
	add := func(name string, values ...string) {
		for _, value := range values {
			if value != "" {
				rows = append(rows, []string{name, value})
			}
		}
	}
	add("Digest", image.Digest)
	add("Name", image.Names...)
	add("Platform", image.Platform)
	add("Created", describeTime(image.CreatedAt))
	add("Added", describeTime(image.AddedAt))
	add("Size", formatBytes(image.SizeBytes))
	add("Layers", strconv.Itoa(image.Layers))
	add("User", image.User)
	add("Workdir", image.Workdir)
	add("Env", image.Env...)
	add("Entrypoint", strings.Join(image.Entrypoint, " "))
	add("Cmd", strings.Join(image.Cmd, " "))
	if image.Template != nil {
		add("Start", image.Template.Start)
		add("Ready", image.Template.Ready)
	}
	for _, name := range slices.Sorted(maps.Keys(image.Labels)) {
		add("Label", name+"="+image.Labels[name])
	}
	add("Used by", strings.Join(image.UsedBy, ", "))
	return rows
}

// sourceFlag lets a command take a sandbox's disk in place of its first argument, an image.
type sourceFlag struct{ sandbox string }

func (f *sourceFlag) register(cmd *cobra.Command, least, most int) {
	cmd.Flags().StringVar(&f.sandbox, "sandbox", "", "take the disk of the sandbox `ID`, in place of IMAGE")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if f.sandbox != "" {
			return cobra.ExactArgs(most-1)(cmd, args)
		}
		return cobra.RangeArgs(least, most)(cmd, args)
	}
}

func (f *sourceFlag) source(args []string) api.ImageSource {
	if f.sandbox != "" {
		return api.ImageSource{Sandbox: f.sandbox}
	}
	return api.ImageSource{Image: args[0]}
}

func (a *app) imageTagCommand() *cobra.Command {
	var from sourceFlag
	cmd := &cobra.Command{
		Use:        "tag [flags] IMAGE NAME",
		SuggestFor: []string{"commit"},
		Short:      "Give a name to an image, or to a sandbox's disk",
		Long:       "Give a name to an image, or to a sandbox's disk. An image that had the name loses it,\nand its sandboxes stay as they are.",
		Example: `  paddock image tag python:3.13 base
  paddock image tag --sandbox dev app:ready`,
		RunE: func(cmd *cobra.Command, args []string) error {
			bar := a.startProgress("Storing the image")
			image, err := a.client.TagImage(cmd.Context(), api.TagRequest{ImageSource: from.source(args), Name: args[len(args)-1]})
			bar.done()
			return a.printImage(image, err)
		},
	}
	from.register(cmd, 2, 2)
	return cmd
}

// printImage ends a command whose result is an image.
func (a *app) printImage(image *api.Image, err error) error {
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(image)
	}
	return a.printColumns([][]string{{image.Digest}})
}

func (a *app) imageRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "rm IMAGE...",
		Aliases: []string{"remove"},
		Short:   "Remove images",
		Long:    "Take a name away. With its last name, or by its digest, the image goes too, unless it is in use.",
		Example: "  paddock image rm python:3.12",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, refs []string) error {
			return a.removeEach(cmd.Context(), refs, ofName, a.client.RemoveImage)
		},
	}
}

func (a *app) imageSwitchCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "switch ID IMAGE",
		Short: "Put a sandbox on another image, and keep its workspace and home",
		Long: `Put a sandbox on another image. It keeps /workspace, the default user's home,
its volumes and its settings. Its processes end, and all its other files are lost.`,
		Example: "  paddock image switch dev python:3.14",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := a.client.Inspect(cmd.Context(), args[0]); err != nil {
				return err
			}
			if err := a.ensureImage(cmd.Context(), args[1]); err != nil {
				return err
			}
			return a.changeState(cmd.Context(), "Switching", args[0], func(ctx context.Context, ref string) (*api.Sandbox, error) {
				return a.client.SwitchImage(ctx, ref, api.SwitchImageRequest{Image: args[1], HostTools: toolsFor(a.client)})
			})
		},
	}
}
