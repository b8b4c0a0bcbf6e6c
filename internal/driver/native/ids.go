//go:build linux

package native

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver/native/keeper"
	"github.com/paddock-sandbox/paddock/internal/driver/native/owners"
	"github.com/paddock-sandbox/paddock/internal/hostproc"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// An ordinary user's guests run as that user, and as their subordinate ids. Root's
// run as ids that belong to no one, and see root's files through idmapped mounts.
const (
	// rootBase begins a range that is above those of useradd and of systemd.
	rootBase = 0x7000_0000
	// rootsUser is the host's id for the default user of root's guests.
	rootsUser = rootBase + owners.Count
)

func isRoot() bool { return os.Geteuid() == 0 }

// OtherUsers returns the first of the host's ids for a guest's other users, or why there are none.
func OtherUsers() (base layer.Owner, err error) {
	if isRoot() {
		return layer.Owner{UID: rootBase, GID: rootBase}, nil
	}
	account, err := user.LookupId(strconv.Itoa(os.Geteuid()))
	if err != nil {
		return base, errors.New("this user has no account, and so no subordinate ids")
	}
	if base.UID, err = subordinateIDs("/etc/subuid", account); err != nil {
		return base, err
	}
	if base.GID, err = subordinateIDs("/etc/subgid", account); err != nil {
		return base, err
	}
	for _, program := range []string{"newuidmap", "newgidmap"} {
		if FindProgram(program) == "" {
			return base, fmt.Errorf("%s is not installed", program)
		}
	}
	return base, nil
}

func subordinateIDs(file string, account *user.User) (uint32, error) {
	text, _ := os.ReadFile(file)
	for line := range strings.Lines(string(text)) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) != 3 || fields[0] != account.Username && fields[0] != account.Uid {
			continue
		}
		first, firstErr := strconv.ParseUint(fields[1], 10, 32)
		if count, err := strconv.ParseUint(fields[2], 10, 32); err == nil && firstErr == nil && count >= owners.Count {
			return uint32(first), nil
		}
	}
	return 0, fmt.Errorf("%s gives %s no range of %d subordinate ids", file, account.Username, owners.Count)
}

// FindProgram looks where the system keeps its programs, and never in a user's own folders. It returns "" for none.
func FindProgram(name string) string {
	for _, dir := range []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin", "/run/wrappers/bin", "/run/current-system/sw/bin"} {
		if path, err := exec.LookPath(dir + "/" + name); err == nil {
			return path
		}
	}
	return ""
}

// idLines maps a guest's default user to the host's id, and its other users, if it has any, from base on.
func idLines(many bool, user, host, base uint32) []syscall.SysProcIDMap {
	lines := []syscall.SysProcIDMap{{ContainerID: int(user), HostID: int(host), Size: 1}}
	for _, span := range [][2]int{{0, min(int(user), owners.Count)}, {int(user) + 1, owners.Count}} {
		if first, end := span[0], span[1]; many && first < end {
			lines = append(lines, syscall.SysProcIDMap{ContainerID: first, HostID: int(base) + first, Size: end - first})
		}
	}
	return lines
}

// spawn starts the helper in a guest's user namespace, as its default user, with every capability there.
func (d Driver) spawn(ctx context.Context, m owners.Map, namespaces uintptr, command hostproc.Command) (*hostproc.Process, error) {
	host := m.Self
	attr := &syscall.SysProcAttr{Cloneflags: namespaces | unix.CLONE_NEWUSER | unix.CLONE_NEWPID}
	for capability := range uintptr(unix.CAP_CHECKPOINT_RESTORE + 1) {
		attr.AmbientCaps = append(attr.AmbientCaps, capability)
	}
	if isRoot() {
		host = layer.Owner{UID: rootsUser, GID: rootsUser}
		attr.Credential, attr.GidMappingsEnableSetgroups = &syscall.Credential{Uid: m.User.UID, Gid: m.User.GID}, true
	}
	uids, gids := idLines(m.Many, m.User.UID, host.UID, m.Base.UID), idLines(m.Many, m.User.GID, host.GID, m.Base.GID)
	byProgram := m.Many && !isRoot()
	if !byProgram {
		attr.UidMappings, attr.GidMappings = uids, gids
	}
	command.Path, command.Attr = d.Helper, attr
	// Each of the keeper's few goroutines waits in a system call, and none should wait for another.
	command.Env = []string{"GOMAXPROCS=6", "GODEBUG=memprofilerate=0"}
	process, err := hostproc.Start(command)
	if err != nil || !byProgram {
		return process, err
	}
	ctx = context.WithoutCancel(ctx) // it is brief
	mapped := make(chan error)
	go func() { mapped <- mapIDs(ctx, "newuidmap", process.PID, uids) }()
	if err := errors.Join(mapIDs(ctx, "newgidmap", process.PID, gids), <-mapped); err != nil {
		return nil, errors.Join(err, process.Kill(ctx))
	}
	return process, nil
}

func mapIDs(ctx context.Context, program string, pid int, lines []syscall.SysProcIDMap) error {
	args := []string{strconv.Itoa(pid)}
	for _, line := range lines {
		args = append(args, strconv.Itoa(line.ContainerID), strconv.Itoa(line.HostID), strconv.Itoa(line.Size))
	}
	if out, err := exec.CommandContext(ctx, FindProgram(program), args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, bytes.TrimSpace(out))
	}
	return nil
}

// do does a job, in a user namespace if this process could not open or own every file.
func (d Driver) do(ctx context.Context, job owners.Job) error {
	if isRoot() || !job.Map.Many && job.Op != owners.Copy {
		return job.Do()
	}
	outside := job.Map
	job.Map = outside.Inside()
	description, err := json.Marshal(job)
	if err != nil {
		return err
	}
	const logSize = 1024
	log, err := keeper.MemoryFile(make([]byte, logSize))
	if err != nil {
		return err
	}
	defer log.Close()
	process, err := d.spawn(ctx, outside, 0, hostproc.Command{Args: []string{"paddock-native", keeper.RoleJob, string(description)}, Log: log})
	if err != nil {
		return err
	}
	if err = process.Release(); err == nil {
		select {
		case <-process.Done():
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if err := errors.Join(err, process.Kill(context.WithoutCancel(ctx))); err != nil {
		return err
	}
	if status, _ := process.Status(); status != 0 {
		return fmt.Errorf("%s failed: %s", job.Op, keeper.FirstLine(io.NewSectionReader(log, 0, logSize)))
	}
	return nil
}
