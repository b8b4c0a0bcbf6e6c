//go:build unix

package cli

import "syscall"

// ownSession keeps a process from ending with the terminal, or at its Ctrl-C.
func ownSession() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }
