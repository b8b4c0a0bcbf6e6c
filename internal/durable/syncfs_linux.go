package durable

import (
	"os"

	"golang.org/x/sys/unix"
)

// FlushAll waits until all of the file system that holds name is on the disk.
func FlushAll(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	return os.NewSyscallError("syncfs", unix.Syncfs(int(file.Fd())))
}
