package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/patch"
)

type diffOptions struct {
	stat, nameOnly bool
	color          string
}

func (a *app) diffCommand() *cobra.Command {
	var opts diffOptions
	cmd := &cobra.Command{
		Use:        "diff [flags] [ID] [PATH...]",
		SuggestFor: []string{"status", "changes"},
		Short:      "Show what a sandbox has changed",
		Long: `Show the changes in a sandbox that have not been applied, as a patch in git's
format. Without ID, it shows this folder's latest sandbox, which need not be running.

Git's own files, dependency folders and new files that the project ignores never show.`,
		Example: `  paddock diff
  paddock diff --stat dev
  paddock diff dev src/ README.md
  paddock diff > work.patch        # for git apply`,
		RunE: func(cmd *cobra.Command, args []string) error {
			palette, err := a.palette(opts.color)
			if err != nil {
				return err
			}
			target, err := a.findTarget(cmd, args)
			if err != nil {
				return err
			}
			return a.diff(cmd.Context(), target, opts, palette)
		},
	}
	cmd.Flags().BoolVar(&opts.stat, "stat", false, "show how many lines changed in each file")
	cmd.Flags().BoolVar(&opts.nameOnly, "name-only", false, "show only the files' paths")
	cmd.Flags().StringVar(&opts.color, "color", "auto", "`WHEN` to use colour: auto, always or never")
	cmd.Flags().Lookup("color").NoOptDefVal = "always"
	cmd.MarkFlagsMutuallyExclusive("stat", "name-only")
	return cmd
}

func (a *app) palette(when string) (patch.Palette, error) {
	switch when {
	case "always", "never":
		return when == "always", nil
	case "auto":
		return patch.Palette(isTerminalFile(a.stdout) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"), nil
	default:
		return false, badUsage{api.Errorf(api.Invalid, "--color must be auto, always or never, not %q", when)}
	}
}

func (a *app) diff(ctx context.Context, target reviewTarget, opts diffOptions, palette patch.Palette) error {
	review, err := a.openReview(ctx, target)
	if err != nil {
		return err
	}
	forReading := bool(palette) || isTerminalFile(a.stdout)
	var stream io.ReadCloser
	if !a.json && !opts.stat && !opts.nameOnly && len(review.Files) > 0 {
		if stream, err = a.client.ReviewPatch(ctx, target.ID, review.ID, client.PatchOptions{OmitBinary: forReading}); err == nil {
			defer stream.Close()
		}
	}
	// Before any output: a reader such as head ends this program without notice.
	a.closeReview(ctx, target, review)
	switch {
	case err != nil:
	case a.json:
		return a.printJSON(review.Changes)
	case stream != nil && forReading:
		err = cutShort(patch.Display(a.stdout, stream, palette))
	case stream != nil:
		_, err = io.Copy(a.stdout, stream)
		err = cutShort(err)
	default:
		err = a.printChanges(review.Files, opts, palette)
	}
	if err != nil {
		return err
	}
	if len(review.Files) == 0 && isTerminalFile(a.stderr) {
		a.sayf("sandbox %s has no unapplied changes%s", nameOrID(target.Sandbox), target.scope())
	}
	a.sayWarnings(review)
	a.sayCommits(target, review)
	return nil
}

func cutShort(err error) error {
	if err != nil {
		return fmt.Errorf("the patch is incomplete: %w", err)
	}
	return nil
}

func (t reviewTarget) scope() string {
	if len(t.paths) > 0 {
		return " there"
	}
	return ""
}

func (a *app) sayCommits(target reviewTarget, review *api.Review) {
	if review.NewCommits {
		a.sayf("the sandbox has new commits; `paddock apply %s --branch NAME` brings them as a branch", nameOrID(target.Sandbox))
	}
}

func (a *app) printChanges(changes []api.Change, opts diffOptions, palette patch.Palette) error {
	out := bufio.NewWriter(a.stdout)
	if opts.stat {
		_ = patch.WriteStat(out, changes, palette) // Flush returns the error
		return out.Flush()
	}
	for _, change := range changes {
		fmt.Fprintln(out, patch.Quote(string(change.Path)))
	}
	return out.Flush()
}
