//go:build unix

package remote

import "os/exec"

// shielded keeps Ctrl-C, which is for the command in the sandbox, from ending ssh. A
// process group of its own would do that too, but would keep ssh from asking for a password.
func shielded(program string, args []string) *exec.Cmd {
	return exec.Command("/bin/sh", append([]string{"-c", `trap '' INT QUIT HUP; exec "$0" "$@"`, program}, args...)...)
}
