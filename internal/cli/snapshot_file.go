package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/termsafe"
)

// exportReport is what `snapshot export --json` prints.
type exportReport struct {
	Name  string   `json:"name"`
	File  api.Text `json:"file"`
	Bytes int64    `json:"bytes"`
}

func (a *app) snapshotExportCommand() *cobra.Command {
	var filesOnly, force bool
	cmd := &cobra.Command{
		Use:   "export [flags] NAME FILE",
		Short: "Write a snapshot to one file",
		Long: `Write a snapshot to one file, or to stdout if FILE is -. The file has all that the
sandbox had: its files, its project, its variables and its memory. Give it only to
someone who may see those. Its image, shares, volumes, secrets and network rules stay here.`,
		Example: `  paddock snapshot export ready ready.paddock
  paddock snapshot export ready - | ssh other paddock snapshot import -`,
		Args: cobra.ExactArgs(2),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return completeSnapshots(cmd, args, prefix)
			}
			return nil, cobra.ShellCompDirectiveDefault
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.checkExportTarget(args[1], force); err != nil {
				return err
			}
			ctx, stopCatching := catchInterrupt(cmd.Context())
			size, err := a.exportSnapshot(ctx, args[0], args[1], filesOnly)
			if err = cmp.Or(stopCatching(), err); err != nil || !a.json {
				return err
			}
			return a.printJSON(exportReport{Name: args[0], File: api.Text(args[1]), Bytes: size})
		},
	}
	cmd.Flags().BoolVar(&filesOnly, "files-only", false, "leave out the memory and processes")
	cmd.Flags().BoolVarP(&force, "force", "f", false, "replace FILE if it exists")
	return cmd
}

func (a *app) checkExportTarget(file string, force bool) error {
	if file == "-" {
		if a.json || isTerminalFile(a.stdout) {
			return badUsage{api.Errorf(api.Invalid, "with - for FILE, stdout must be a file or a pipe, and --json cannot be used")}
		}
		return nil
	}
	switch info, err := os.Lstat(file); {
	case err != nil:
		return nil //nolint:nilerr // making the file will show any fault
	case !info.Mode().IsRegular():
		return api.Errorf(api.Conflict, "%s is not a regular file", file).WithHint("Name a new file, or give - to write to stdout.")
	case !force:
		return api.Errorf(api.Conflict, "%s exists", file).WithHint("Replace it with --force.")
	}
	return nil
}

func (a *app) exportSnapshot(ctx context.Context, name, file string, filesOnly bool) (int64, error) {
	progress := a.startProgress("Exporting " + name)
	defer progress.done()
	stream, err := a.client.ExportSnapshot(ctx, name, filesOnly)
	if err != nil {
		return 0, err
	}
	defer stream.Close()
	if file == "-" {
		return io.Copy(a.stdout, io.TeeReader(stream, progress))
	}
	partial, err := os.CreateTemp(filepath.Dir(file), ".paddock-export-*")
	if err != nil {
		return 0, fmt.Errorf("cannot write %s: %w", file, errors.Unwrap(err))
	}
	defer os.Remove(partial.Name())
	size, err := io.Copy(partial, io.TeeReader(stream, progress))
	if err = errors.Join(err, partial.Sync(), partial.Close()); err != nil {
		return 0, fmt.Errorf("%s was not written: %w", file, err)
	}
	return size, os.Rename(partial.Name(), file)
}

func (a *app) snapshotImportCommand() *cobra.Command {
	var request api.ImportSnapshotRequest
	var folder, maxSize string
	cmd := &cobra.Command{
		Use:   "import [flags] FILE [NAME]",
		Short: "Make a snapshot from an exported file, and print its name",
		Long: `Make a snapshot from an exported file, or from stdin if FILE is -, and print its name.
The file brings no path of this machine, no network access and no secret with it.

Its memory is used only if the same build of Paddock saved it. Memory is the state of
the sandbox's kernel, so for a file from a stranger, use --files-only.`,
		Example: `  paddock snapshot import ready.paddock
  paddock snapshot import --workspace . ready.paddock theirs   # apply will write here
  paddock create --image theirs`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) > 1 {
				request.Name = args[1]
			}
			if maxSize != "" {
				if request.MaxBytes, err = config.Size(maxSize); err != nil {
					return badUsage{api.Errorf(api.Invalid, "--max-size: %w", err)}
				}
			}
			if request.Folder, err = importFolder(folder); err != nil {
				return err
			}
			request.HostTools = toolsFor(a.client)
			return a.importSnapshot(cmd.Context(), args[0], request)
		},
	}
	cmd.Flags().BoolVar(&request.FilesOnly, "files-only", false, "leave out the memory and processes")
	cmd.Flags().StringVar(&folder, "workspace", "", "the project `folder` that apply and sync will work with")
	cmd.Flags().StringVar(&maxSize, "max-size", "", "refuse a file that unpacks to more than this `size` (default: half the free disk)")
	_ = cmd.MarkFlagDirname("workspace")
	return cmd
}

func importFolder(folder string) (api.Text, error) {
	if folder == "" {
		return "", nil
	}
	absolute, err := filepath.Abs(folder)
	if info, missing := os.Stat(absolute); err != nil || missing != nil || !info.IsDir() {
		return "", api.Errorf(api.Invalid, "--workspace: %s is not a folder", folder)
	}
	return api.Text(resolveLinks(absolute)), nil
}

func (a *app) importSnapshot(ctx context.Context, name string, request api.ImportSnapshotRequest) (err error) {
	file := a.stdin
	if name != "-" {
		if file, err = os.Open(name); err != nil {
			return err
		}
		defer file.Close()
	}
	info, err := file.Stat()
	if err != nil || info.IsDir() || isTerminalFile(file) {
		return api.Errorf(api.Invalid, "%s is not a snapshot file", name).WithHint("Make one with `paddock snapshot export`.")
	}
	progress := a.startProgress("Importing " + name)
	progress.setTotal(0, info.Size())
	imported, err := a.client.ImportSnapshot(ctx, request, io.TeeReader(file, progress))
	progress.done()
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(imported)
	}
	for _, notice := range imported.Notices {
		a.sayf("%s", termsafe.Line(notice))
	}
	_, err = fmt.Fprintln(a.stdout, imported.Name)
	return err
}

// needFolder refuses a copy that came from a file, and was given no project of this machine.
func needFolder(sandbox *api.Sandbox) error {
	if sandbox.Workspace.Folder != "" {
		return nil
	}
	return api.Errorf(api.Conflict, "the workspace of sandbox %s was imported, and belongs to no folder here", nameOrID(sandbox)).
		WithHint("Take its changes with `paddock diff %s | git apply`. `paddock snapshot import --workspace DIR` gives a snapshot a folder.", nameOrID(sandbox))
}
