//go:build linux

package native

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver/native/owners"
	"github.com/paddock-sandbox/paddock/internal/hostproc"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// idmap shows the files of one owner on the disk as another's of the host.
type idmap struct{ disk, host layer.Owner }

// idmaps holds the user namespace that stands for each. There is one for each owner of a project or a tool.
var idmaps = struct {
	sync.Mutex
	namespaces map[idmap]*os.File
}{namespaces: map[idmap]*os.File{}}

func (d Driver) namespaceFor(m idmap) (*os.File, error) {
	idmaps.Lock()
	defer idmaps.Unlock()
	if namespace := idmaps.namespaces[m]; namespace != nil {
		return namespace, nil
	}
	lines := func(disk, host uint32) []syscall.SysProcIDMap {
		lines := []syscall.SysProcIDMap{{ContainerID: int(disk), HostID: int(host), Size: 1}}
		if host == rootsUser && disk-rootBase >= owners.Count { // what the guest's other users make is theirs on the disk too
			lines = append(lines, syscall.SysProcIDMap{ContainerID: rootBase, HostID: rootBase, Size: owners.Count})
		}
		return lines
	}
	process, err := hostproc.Start(hostproc.Command{
		Path: d.Helper, Args: []string{"paddock-native"}, Log: os.Stderr,
		Attr: &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWPID,
			UidMappings: lines(m.disk.UID, m.host.UID), GidMappings: lines(m.disk.GID, m.host.GID),
		},
	})
	if err != nil {
		return nil, err
	}
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/user", process.PID))
	if err := errors.Join(err, process.Kill(context.Background())); err != nil {
		return nil, err
	}
	idmaps.namespaces[m] = namespace
	return namespace, nil
}

// errNoIdmap comes with a mount that works, but shows its files as no one's.
var errNoIdmap = errors.New("its file system has no idmapped mounts")

// mountAs returns an unattached mount of path, in which what its owner has belongs to host. Only root can make one.
func (d Driver) mountAs(path string, host layer.Owner) (*os.File, error) {
	const whole = unix.AT_EMPTY_PATH | unix.AT_RECURSIVE
	fd, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return nil, &os.PathError{Op: "mount", Path: path, Err: err}
	}
	mount := os.NewFile(uintptr(fd), path)
	var st unix.Stat_t
	var namespace *os.File
	// Unless it is private, what the keeper mounts on it would appear on the host.
	if err = errors.Join(unix.Fstat(fd, &st), unix.MountSetattr(fd, "", whole, &unix.MountAttr{Propagation: unix.MS_PRIVATE})); err == nil {
		namespace, err = d.namespaceFor(idmap{layer.Owner{UID: st.Uid, GID: st.Gid}, host})
	}
	if err != nil {
		mount.Close()
		return nil, err
	}
	if err := unix.MountSetattr(fd, "", whole, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(namespace.Fd())}); err != nil {
		return mount, fmt.Errorf("root cannot give %s to a sandbox of this tier: %w (%w)", path, errNoIdmap, err)
	}
	return mount, nil
}
