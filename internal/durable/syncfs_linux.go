package durable

import (
	"os"

	"golang.org/x/sys/unix"
)

func flushFileSystem(name string) bool {
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	return unix.Syncfs(int(file.Fd())) == nil
}
