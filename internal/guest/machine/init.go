//go:build linux

// Package machine is the agent's program in its other roles inside a virtual
// machine: as init, and as the kernel's module loader.
//
// Init stays outside the PID namespace of which the agent is the first process.
// So no command can end the processes that carry its files.
package machine

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/guest/machine/bootwire"
)

const (
	// filesDir has the file server's trees.
	filesDir  = "/files"
	openFiles = 1 << 16
	// EnterArg makes the program call Enter before it becomes the agent.
	EnterArg = "--in-machine"
)

// machine is booted up to where nothing is yet known of a sandbox, so that the host can save it and use it for many.
type machine struct {
	fuse, filesPort int
	// config is the agent's standard input, and entry its conversation with Enter.
	config io.WriteCloser
	entry  *os.File
}

// Init runs as the machine's first process. It returns only on failure.
func Init() error {
	m := &machine{}
	for _, step := range []func() error{mountKernelFiles, loadBootModules, makeDevices, configureNetwork, m.mountFiles, m.spawnAgent} {
		if err := step(); err != nil {
			return err
		}
	}
	fd, err := openPort(bootwire.InitPort)
	if err != nil {
		return err
	}
	port := os.NewFile(uintptr(fd), "port")
	for lines := bufio.NewReader(port); ; {
		line, err := lines.ReadBytes('\n')
		var order bootwire.Order
		if err != nil {
			time.Sleep(10 * time.Millisecond) // the host's end is not connected
		} else if json.Unmarshal(line, &order) == nil { // else a daemon ended while it wrote
			reply := bootwire.Reply{Nonce: order.Nonce}
			if err := m.obey(order); err != nil {
				reply.Error = err.Error()
			}
			_ = json.NewEncoder(port).Encode(reply)
		}
	}
}

func (m *machine) obey(order bootwire.Order) error {
	now := unix.NsecToTimespec(order.UnixNano)
	if err := errors.Join(unix.ClockSettime(unix.CLOCK_REALTIME, &now), reseed(order.Entropy)); err != nil || order.Start == nil {
		return err
	}
	if err := startRelays(m.fuse, m.filesPort); err != nil {
		return fmt.Errorf("connecting the disk: %w", err)
	}
	go func() {
		_, _ = m.config.Write(order.Start.AgentConfig)
		m.config.Close()
	}()
	defer m.entry.Close()
	if err := json.NewEncoder(m.entry).Encode(order.Start); err != nil {
		return err
	}
	problem, err := io.ReadAll(m.entry)
	if len(problem) > 0 {
		return errors.New(string(problem))
	}
	return err
}

// reseed makes the kernel use new entropy at once. Copies of one machine would otherwise draw the same bytes.
func reseed(entropy []byte) error {
	fd, err := unix.Open("/dev/urandom", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	pool := binary.NativeEndian.AppendUint32(nil, uint32(8*len(entropy)))
	pool = append(binary.NativeEndian.AppendUint32(pool, uint32(len(entropy))), entropy...)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.RNDADDENTROPY, uintptr(unsafe.Pointer(&pool[0]))); errno != 0 {
		return fmt.Errorf("adding entropy: %w", errno)
	}
	return unix.IoctlSetInt(fd, unix.RNDRESEEDCRNG, 0)
}

func mount(kind, target string, flags uintptr, options string) error {
	err := os.MkdirAll(target, 0o755)
	if err == nil {
		err = unix.Mount(kind, target, kind, flags, options)
	}
	if err != nil {
		return fmt.Errorf("mounting %s: %w", target, err)
	}
	return nil
}

const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

func mountKernelFiles() error {
	return errors.Join(mount("proc", "/proc", inert, ""), mount("devtmpfs", "/dev", unix.MS_NOSUID, "mode=755"))
}

// makeDevices does what udev would. Opening one of the nodes loads its module.
func makeDevices() error {
	const misc, loopControl, tun = 10, 237, 200
	_ = unix.Mknod("/dev/loop-control", unix.S_IFCHR|0o600, int(unix.Mkdev(misc, loopControl))) // it may be built in
	_ = os.Mkdir("/dev/net", 0o755)
	_ = unix.Mknod("/dev/net/tun", unix.S_IFCHR, int(unix.Mkdev(misc, tun)))
	return errors.Join(
		os.Chmod("/dev/net/tun", 0o666), os.Chmod("/dev/fuse", 0o666), os.Symlink("/proc/self/fd", "/dev/fd"),
		os.Symlink("/proc/self/fd/0", "/dev/stdin"), os.Symlink("/proc/self/fd/1", "/dev/stdout"), os.Symlink("/proc/self/fd/2", "/dev/stderr"),
	)
}

func openPort(number int) (int, error) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if found, _ := filepath.Glob(fmt.Sprintf("/dev/vport*p%d", number)); len(found) > 0 {
			if fd, err := unix.Open(found[0], unix.O_RDWR|unix.O_CLOEXEC, 0); err == nil {
				return fd, nil
			}
		}
	}
	return -1, fmt.Errorf("the machine has no serial port %d", number)
}

// mountFiles does not wait for the server, whose first request stays queued until the relays start.
func (m *machine) mountFiles() (err error) {
	if m.filesPort, err = openPort(bootwire.FilesPort); err != nil {
		return err
	}
	if m.fuse, err = unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0); err != nil {
		return fmt.Errorf("opening /dev/fuse: %w", err)
	}
	return mount("fuse", filesDir, unix.MS_NOATIME, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other,default_permissions", m.fuse))
}

// spawnAgent returns once the agent's process waits for its sandbox. The machine ends with it.
func (m *machine) spawnAgent() error {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	m.entry = os.NewFile(uintptr(pair[0]), "entry")
	theirs := os.NewFile(uintptr(pair[1]), "entry")
	defer theirs.Close()
	agent := &exec.Cmd{
		Path: bootwire.Init, Args: []string{driver.AgentPath, EnterArg}, Env: []string{"HOME=/"}, Stderr: os.Stderr, ExtraFiles: []*os.File{theirs},
		SysProcAttr: &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS, Setsid: true},
	}
	if m.config, err = agent.StdinPipe(); err != nil {
		return err
	}
	if err := errors.Join(
		unix.Sethostname([]byte(api.Hostname)), syscall.Setrlimit(unix.RLIMIT_NOFILE, &syscall.Rlimit{Cur: openFiles, Max: openFiles}), agent.Start(),
	); err != nil {
		return err
	}
	go func() {
		fmt.Fprintln(os.Stderr, "its agent ended:", agent.Wait())
		os.Exit(1)
	}()
	_, err = m.entry.Read(make([]byte, 1))
	return err
}
