//go:build unix

package durable

import (
	"errors"
	"os"
	"syscall"
)

func flush(name string) error {
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err == nil {
		err = errors.Join(file.Sync(), file.Close())
	}
	// Some network and FUSE file systems cannot flush a folder.
	if errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return err
}
