//go:build linux

package guest

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"syscall"

	"github.com/paddock-sandbox/paddock/api"
)

// limitMemory has a real kernel end the largest command at the limit, and never the agent.
func (c *cgroups) limitMemory(bytes int64) error {
	c.memoryLimit = bytes
	return errors.Join(
		writeControl(cgroupRoot+"/cgroup.subtree_control", "+memory"),
		writeControl(commandsCgroup+"/memory.max", strconv.FormatInt(bytes, 10)))
}

// explainKill returns the reason for a command's status if that limit may have caused it.
func (c *cgroups) explainKill(status int) string {
	if c == nil || c.memoryLimit == 0 || status != api.StatusSignalBase+int(syscall.SIGKILL) {
		return ""
	}
	var kills int
	_, count, _ := strings.Cut(readDatabase(commandsCgroup+"/memory.events"), "oom_kill ")
	_, _ = fmt.Sscan(count, &kills)
	c.mu.Lock()
	defer c.mu.Unlock()
	if kills <= c.explainedKills {
		return ""
	}
	c.explainedKills++
	return fmt.Sprintf("it was killed: out of memory: the sandbox's limit is %d MiB (raise it with --memory)", c.memoryLimit>>20)
}
