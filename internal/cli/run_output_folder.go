package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/api"
)

// The files of `run --output`, in the order in which they are written.
const (
	patchFile  = "changes.patch"
	egressFile = "egress.jsonl"
	resultFile = "result.json"
)

// outputFolder may lie in a stranger's checkout, so no link in it is followed.
type outputFolder string

// prepareOutput clears away an earlier run's files, and finds out now whether the folder can be written.
func prepareOutput(dir string) (outputFolder, error) {
	here, err := currentFolder()
	if err != nil {
		return "", err
	}
	if dir = filepath.Clean(dir); !filepath.IsAbs(dir) {
		dir = filepath.Join(here, dir)
	}
	folder := outputFolder(dir)
	err = os.MkdirAll(dir, 0o755)
	for _, name := range []string{resultFile, egressFile, patchFile} {
		err = cmp.Or(err, folder.write(name, func(io.Writer) error { return nil }), folder.remove(name))
	}
	if err != nil {
		return "", api.Errorf(api.Invalid, "cannot use the output folder: %w", err).WithHint("Give --output a folder that you can write to.")
	}
	return folder, nil
}

func (f outputFolder) remove(name string) error {
	if err := os.Remove(filepath.Join(string(f), name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// write leaves the file empty if fill fails: half a patch could pass for a whole one.
func (f outputFolder) write(name string, fill func(io.Writer) error) error {
	if err := f.remove(name); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(string(f), name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	if err = cmp.Or(fill(out), out.Flush()); err != nil {
		err = errors.Join(fmt.Errorf("writing %s: %w", name, err), file.Truncate(0))
	}
	return cmp.Or(err, file.Close())
}
