package check

import (
	"fmt"
	"os"
	"strings"
)

// hostProcess is the process that holds a sandbox's kernel, as the host's own kernel shows it.
// The meter reads nothing for a sandbox that is said to be paused, so its zeros prove nothing.
type hostProcess struct {
	pid int
	// began tells it from a later process with the same id.
	began string
}

// beganOf returns nothing for a process that has ended.
func beganOf(pid int) string {
	const stateField, beganField = 0, 19 // after the name
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) <= beganField || fields[stateField] == "Z" {
		return ""
	}
	return fields[beganField]
}

func findProcess(pid int) hostProcess { return hostProcess{pid, beganOf(pid)} }

// seen is false if the daemon's processes are hidden from the check, as in another container.
func (p hostProcess) seen() bool { return p.began != "" }

// wantEnded is for a sandbox that is said to be paused.
func (t *trial) wantEnded(p hostProcess) error {
	ended, err := t.await(0, func() (bool, error) { return !p.seen() || beganOf(p.pid) != p.began, t.ctx.Err() })
	if err == nil && !ended {
		return broken("a paused sandbox still has a process on the host")
	}
	return err
}
