package durable

import (
	"errors"
	"os"
)

// flush passes over folders, which Windows cannot flush.
func flush(name string) error {
	if info, err := os.Stat(name); err != nil || info.IsDir() {
		return err
	}
	file, err := os.OpenFile(name, os.O_WRONLY, 0)
	if errors.Is(err, os.ErrPermission) {
		return nil // a read-only file
	}
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
