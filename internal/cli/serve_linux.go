package cli

import (
	"os"
	"syscall"
)

func become(program string, args ...string) error {
	return syscall.Exec(program, append([]string{program}, args...), os.Environ())
}
