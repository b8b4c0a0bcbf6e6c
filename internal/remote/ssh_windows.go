package remote

import (
	"os/exec"
	"syscall"
)

// shielded keeps Ctrl-C, which is for the command in the sandbox, from ending ssh.
func shielded(program string, args []string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
	return cmd
}
