package cli

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/paddock-sandbox/paddock/api"
)

func (a *app) imageImportCommand() *cobra.Command {
	var tag string
	cmd := &cobra.Command{
		Use:        "import [flags] FILE",
		SuggestFor: []string{"load"},
		Short:      "Store an image from a file, and print its digest",
		Long: `Store an image from a file, and print its digest. FILE is a ` + "`docker save`" + ` archive,
an OCI layout (a folder or a tar), or a tar of a root file system. It may be
compressed with gzip or zstd, and - is standard input.`,
		Example: `  paddock image import rootfs.tar.gz -t alpine
  docker save app:1.2 | paddock image import -`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return a.importImages(cmd.Context(), args[0], tag) },
	}
	cmd.Flags().StringVarP(&tag, "tag", "t", "", "call the image `NAME` (default: what the archive calls it)")
	return cmd
}

func (a *app) importImages(ctx context.Context, file, tag string) error {
	archive, size, err := a.openArchive(file)
	if err != nil {
		return err
	}
	defer archive.Close()
	bar := a.startProgress("Importing " + file)
	bar.setTotal(0, size)
	images, err := a.client.ImportImages(ctx, &bulkReader{io.TeeReader(archive, bar)}, tag)
	if bar.done(); err != nil {
		return err
	}
	if a.json {
		return a.printJSON(images)
	}
	var rows [][]string
	for _, image := range images {
		if rows = append(rows, []string{image.Digest}); tag == "" && len(image.Names) > 0 {
			a.sayf("imported %s", strings.Join(image.Names, ", "))
		}
	}
	return a.printColumns(rows)
}

// bulkReader is copied in large pieces, each of which costs the daemon a wake-up.
type bulkReader struct{ io.Reader }

func (r *bulkReader) WriteTo(out io.Writer) (int64, error) {
	return io.CopyBuffer(struct{ io.Writer }{out}, r.Reader, make([]byte, 1<<20))
}

// openArchive returns a size of zero if it is not known.
func (a *app) openArchive(name string) (_ io.ReadCloser, size int64, err error) {
	if name == "-" {
		if term.IsTerminal(int(a.stdin.Fd())) {
			return nil, 0, api.Errorf(api.Invalid, "standard input is a terminal").WithHint("Pipe the archive in, or name its file.")
		}
		return io.NopCloser(a.stdin), 0, nil
	}
	info, err := os.Stat(name)
	if err != nil {
		return nil, 0, api.Errorf(api.NotFound, "cannot import: %w", err).WithHint("Check the path.")
	}
	if !info.IsDir() {
		file, err := os.Open(name)
		return file, info.Size(), err
	}
	if _, err := os.Stat(filepath.Join(name, "oci-layout")); err != nil {
		return nil, 0, api.Errorf(api.Invalid, "the folder %s is not an OCI layout", name).
			WithHint("For a root file system: tar -C FOLDER -c . | paddock image import - -t NAME")
	}
	reader, writer := io.Pipe()
	go func() { writer.CloseWithError(packLayout(writer, name)) }()
	return reader, 0, nil
}

func packLayout(out io.Writer, dir string) error {
	archive, layout := tar.NewWriter(out), os.DirFS(dir)
	for _, top := range []string{"oci-layout", "index.json", "blobs"} {
		err := fs.WalkDir(layout, top, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			return packLayoutFile(archive, layout, name)
		})
		if err != nil {
			return api.Errorf(api.Invalid, "reading the layout %s: %w", dir, err)
		}
	}
	return archive.Close()
}

func packLayoutFile(archive *tar.Writer, layout fs.FS, name string) error {
	file, err := layout.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err == nil {
		err = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: info.Size()})
	}
	if err == nil {
		_, err = io.Copy(archive, file)
	}
	return err
}

func (a *app) imageExportCommand() *cobra.Command {
	var from sourceFlag
	var output string
	cmd := &cobra.Command{
		Use:        "export [flags] IMAGE",
		SuggestFor: []string{"save"},
		Short:      "Write an image or a sandbox's disk as an OCI archive",
		Long:       "Write an image or a sandbox's disk as a tar of an OCI layout, with the list that `docker load` reads.",
		Example: `  paddock image export app -o app.tar
  paddock image export --sandbox dev | docker load`,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, interrupted := catchInterrupt(cmd.Context())
			err := a.exportImage(ctx, from.source(args), output)
			if stopped := interrupted(); stopped != nil {
				return stopped
			}
			return err
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "-", "write to `FILE`")
	from.register(cmd, 1, 1)
	return cmd
}

func (a *app) exportImage(ctx context.Context, source api.ImageSource, output string) error {
	write := func(out io.Writer) error {
		bar := a.startProgress("Exporting " + source.Image + source.Sandbox)
		defer bar.done()
		archive, err := a.client.ExportImage(ctx, source)
		if err != nil {
			return err
		}
		defer archive.Close()
		_, err = io.Copy(io.MultiWriter(out, bar), archive)
		return err
	}
	if output != "-" {
		return writeWhole(output, write)
	}
	if term.IsTerminal(int(a.stdout.Fd())) {
		return api.Errorf(api.Invalid, "an archive is not for a terminal").WithHint("Name a file with -o FILE.")
	}
	return write(a.stdout)
}

// writeWhole replaces a file only once all of the new one is there.
func writeWhole(name string, write func(io.Writer) error) error {
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() {
		file, err := os.OpenFile(name, os.O_WRONLY, 0) // a pipe or a device
		if err != nil {
			return err
		}
		return errors.Join(write(file), file.Close())
	}
	file, err := os.CreateTemp(filepath.Dir(name), ".paddock-export-")
	if err != nil {
		return api.Errorf(api.Invalid, "cannot write %s: %w", name, errors.Unwrap(err)).WithHint("Check the path.")
	}
	defer os.Remove(file.Name())
	if err := errors.Join(write(file), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), name)
}
