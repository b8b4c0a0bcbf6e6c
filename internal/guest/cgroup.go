//go:build linux

package guest

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	// commandsCgroup holds a cgroup for each command, and their common limit. The
	// agent stays outside, so that a fork bomb cannot keep it from making threads.
	commandsCgroup = cgroupRoot + "/commands"
)

// cgroups hands out the sandbox's own cgroups. Only a first process has any.
type cgroups struct {
	mu   sync.Mutex
	made int
	// released holds those to remove as soon as they are empty.
	released []string

	memoryLimit    int64 // if the guest's own kernel keeps one
	explainedKills int
}

func openCgroups(maxProcesses int) (*cgroups, error) {
	var status unix.Statfs_t
	if err := unix.Statfs(cgroupRoot, &status); err != nil || status.Type != unix.CGROUP2_SUPER_MAGIC {
		return nil, errors.New("no cgroup v2 at " + cgroupRoot)
	}
	err := os.Mkdir(commandsCgroup, 0o755)
	if err == nil && maxProcesses > 0 {
		err = errors.Join(
			writeControl(cgroupRoot+"/cgroup.subtree_control", "+pids"),
			writeControl(commandsCgroup+"/pids.max", strconv.Itoa(maxProcesses)))
	}
	if err != nil {
		return nil, err
	}
	return &cgroups{}, nil
}

func writeControl(path, value string) error {
	fd, err := syscall.Open(path, syscall.O_WRONLY|syscall.O_CLOEXEC, 0)
	if err == nil {
		_, err = syscall.Write(fd, []byte(value))
		_ = syscall.Close(fd)
	}
	if err != nil {
		return &os.PathError{Op: "write", Path: path, Err: err}
	}
	return nil
}

// create returns a new cgroup, and a descriptor of it for the caller to close.
func (c *cgroups) create() (*cgroup, int, error) {
	c.mu.Lock()
	c.made++
	path := commandsCgroup + "/" + strconv.Itoa(c.made)
	c.mu.Unlock()
	if err := syscall.Mkdir(path, 0o755); err != nil {
		return nil, -1, err
	}
	group := &cgroup{owner: c, path: path}
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_DIRECTORY|syscall.O_CLOEXEC, 0)
	if err != nil {
		group.release()
	}
	return group, fd, err
}

// cgroup is a tree that no setsid or double fork leaves.
type cgroup struct {
	owner *cgroups
	path  string
}

func (g *cgroup) members() (pids []int) {
	for field := range strings.FieldsSeq(readDatabase(g.path + "/cgroup.procs")) {
		if pid, err := strconv.Atoi(field); err == nil && pid > 1 {
			pids = append(pids, pid)
		}
	}
	return pids
}

func (g *cgroup) kill() {
	if writeControl(g.path+"/cgroup.kill", "1") != nil {
		signalTree(g, syscall.SIGKILL)
	}
}

// release also tries again those that were not empty at their own turn.
func (g *cgroup) release() {
	c := g.owner
	go func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.released = slices.DeleteFunc(append(c.released, g.path), func(path string) bool {
			return !errors.Is(syscall.Rmdir(path), syscall.EBUSY)
		})
	}()
}
