package cli

import (
	"syscall"

	"golang.org/x/sys/windows"
)

// ownSession keeps a process from ending with the terminal, or at its Ctrl-C.
func ownSession() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP | windows.DETACHED_PROCESS}
}
