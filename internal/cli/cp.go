package cli

import (
	"context"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
)

// copyEnd is one operand of cp. A local one has no sandbox.
type copyEnd struct{ sandbox, path string }

func parseCopyEnd(operand string) copyEnd {
	sandbox, path, found := strings.Cut(operand, ":")
	if !found || sandbox == "" || strings.ContainsAny(sandbox, `/\`) || filepath.VolumeName(operand) != "" {
		return copyEnd{path: operand}
	}
	return copyEnd{sandbox, path}
}

func (a *app) copyCommand() *cobra.Command {
	var options client.CopyOptions
	cmd := &cobra.Command{
		Use:   "cp [flags] SRC DST",
		Short: "Copy files or folders into or out of a sandbox",
		Long: `Copy a file or folder into or out of a sandbox, with its links and modes.

Write the sandbox's side as ID:PATH. A relative PATH starts where commands do.
SRC goes into DST if that is a folder, and becomes DST if not. SRC/. stands for
a folder's contents, and - for a tar stream on stdin or stdout.`,
		Example: `  paddock cp data.csv dev:/tmp/
  paddock cp dev:build/report.html .
  paddock cp dev:dist/. ./public
  paddock cp --user root hosts dev:/etc/hosts`,
		SuggestFor: []string{"copy", "scp"},
		Args:       cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			from, to := parseCopyEnd(args[0]), parseCopyEnd(args[1])
			if err := a.checkCopy(from, to); err != nil {
				return badUsage{err}
			}
			// Stopping in good order leaves no half-written file.
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			context.AfterFunc(ctx, stop)
			result, err := a.copy(ctx, from, to, options)
			switch {
			case err != nil && ctx.Err() != nil:
				a.sayf("interrupted; the copy is incomplete")
				return exitStatus(api.StatusSignalBase + int(syscall.SIGINT))
			case err != nil || to == copyEnd{path: "-"}:
				return err
			}
			return a.reportCopy(result)
		},
	}
	cmd.Flags().StringVarP(&options.User, "user", "u", "", "act in the sandbox as this `user[:group]` (default \"user\")")
	cmd.Flags().BoolVar(&options.WithGit, "with-git", false, "also copy .git out, whose hooks and settings can run programs on this machine")
	return cmd
}

func (a *app) checkCopy(from, to copyEnd) error {
	switch {
	case from.sandbox == "" && to.sandbox == "":
		return api.Errorf(api.Invalid, "one of SRC and DST must be in a sandbox, written ID:PATH")
	case from.sandbox != "" && to.sandbox != "":
		return api.Errorf(api.Invalid, "SRC and DST are both written as ID:PATH").
			WithHint("Put ./ before a local name that has a colon. Between sandboxes, use `paddock cp A:PATH - | paddock cp - B:FOLDER`.")
	case from == copyEnd{} || to == copyEnd{}:
		return api.Errorf(api.Invalid, "the local path is empty")
	case to == copyEnd{path: "-"} && isTerminalFile(a.stdout), from == copyEnd{path: "-"} && isTerminalFile(a.stdin):
		return api.Errorf(api.Invalid, "- stands for a tar stream, which is not for a terminal").
			WithHint("Use a pipe or a redirection. To see a file, use `paddock exec ID -- cat PATH`.")
	}
	return nil
}

func (a *app) copy(ctx context.Context, from, to copyEnd, options client.CopyOptions) (api.CopyResult, error) {
	progress := a.startProgress("Copying")
	defer progress.done()
	options.Progress = progress
	switch {
	case from == copyEnd{path: "-"}:
		request := api.ArchiveRequest{Path: api.Text(to.path), User: options.User}
		return a.client.WriteTar(ctx, to.sandbox, request, io.TeeReader(a.stdin, progress))
	case from.sandbox == "":
		if info, err := os.Lstat(from.path); err == nil && info.Mode().IsRegular() {
			progress.setTotal(0, info.Size())
		}
		return a.client.CopyIn(ctx, to.sandbox, from.path, to.path, options)
	case to.path != "-":
		return a.client.CopyOut(ctx, from.sandbox, from.path, to.path, options)
	}
	progress.done() // what reads the stream may be using the terminal
	archive, err := a.client.ReadTar(ctx, from.sandbox, api.ArchiveRequest{Path: api.Text(from.path), User: options.User})
	if err != nil {
		return api.CopyResult{}, err
	}
	defer archive.Close()
	_, err = io.Copy(a.stdout, archive)
	return api.CopyResult{}, err
}

func (a *app) reportCopy(result api.CopyResult) error {
	if result.SkippedSpecial > 0 {
		a.sayf("left out devices and pipes: %d", result.SkippedSpecial)
	}
	if result.SkippedGit > 0 {
		a.sayf("left out .git, whose hooks and settings could run programs here; --with-git copies it too")
	}
	if a.json {
		return a.printJSON(result)
	}
	return nil
}
