//go:build linux

// Package keeper is the one host process of a sandbox on the host's own kernel.
// It builds the guest's files and network, starts the agent, and then carries the
// link's packets, keeps the disk limit and freezes the guest on request.
//
// It is PID 1 of a namespace that holds the guest's, so the guest cannot see it
// and does not outlive it. It has no power on the host beyond its user's.
package keeper

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver/native/owners"
	"github.com/paddock-sandbox/paddock/internal/hostproc"
)

// Main plays the part that the arguments name. It must run on the main thread.
func Main(args []string) error {
	switch {
	case len(args) == 4 && args[0] == RoleDump && os.Getppid() == 0: // its parent is outside its namespace
		return dump(args[1], args[2], args[3])
	case len(args) == 0 && os.Getenv(stepVariable) != "":
		return stopAfterDump()
	case os.Getpid() != 1 || len(args) == 0:
	case args[0] == RoleKeeper:
		return keep()
	case args[0] == roleConfine && len(args) == 2:
		confine(args[1])
	case args[0] == RoleJob && len(args) == 2:
		hostproc.AwaitRelease()
		var job owners.Job
		if err := json.Unmarshal([]byte(args[1]), &job); err != nil {
			return err
		}
		return job.Do()
	}
	hostproc.AwaitRelease()
	return nil
}

type keeper struct {
	config Config
	handed [HandedCount]int
	proc   *os.Root
	agent  *agent

	mu      sync.Mutex
	freezer freezer
	loan    *loan
}

func keep() error {
	if err := unix.CloseRange(BootFD, ^uint(0), unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return fmt.Errorf("marking descriptors: %w", err)
	}
	unix.Umask(0)
	k := &keeper{}
	tree, err := k.prepare()
	if err != nil {
		return err
	}
	// All that came before overlaps the driver's putting this process under its limits.
	hostproc.AwaitRelease()
	start := k.startAgent
	if k.config.Restore != nil {
		start = k.restoreAgent
	}
	if k.agent, err = start(); err != nil {
		return err
	}
	carryPackets(k.handed[HandedPackets])
	say(BootFD, Running, unix.UnixRights(k.handed[:]...))
	closeFD(BootFD)
	if err := leaveHost(); err != nil || k.config.Trial {
		return err
	}
	for _, w := range tree.watches {
		go w.run(k.proc)
	}
	go func() {
		if k.config.Restore != nil {
			k.agent.joinIPC()
		}
		watchSharedMemory(k.proc, k.config.Limits.MemoryBytes)
	}()
	go k.answerRequests()
	return k.agent.wait()
}

func (k *keeper) prepare() (*tree, error) {
	if err := errors.Join(unix.Mount("", "/", "", unix.MS_SLAVE|unix.MS_REC, ""), mountProc("/proc")); err != nil {
		return nil, fmt.Errorf("mounting /proc: %w", err)
	}
	network := make(chan error, 1)
	go func() {
		var err error
		k.handed[HandedPackets], err = makeNetwork()
		network <- errors.Join(err, unix.Sethostname([]byte(api.Hostname)))
	}()
	trees, err := receiveConfig(&k.config)
	if err != nil {
		return nil, fmt.Errorf("reading the keeper's configuration: %w", err)
	}
	t, err := buildTree(&k.config, trees)
	if err != nil {
		return nil, err
	}
	if err := <-network; err != nil {
		return nil, fmt.Errorf("making the network device: %w", err)
	}
	k.handed[HandedLink] = HostLinkFD
	for i, path := range map[int]string{HandedProc: "/proc", HandedShm: guestRoot + "/dev/shm", HandedMounts: "/proc/self/ns/mnt"} {
		if k.handed[i], err = unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
			return nil, fmt.Errorf("opening %s: %w", path, err)
		}
	}
	k.proc, err = os.OpenRoot("/proc")
	return t, err
}

// Receive reads one message, and the descriptors that come with it.
func Receive(socket int) (message string, fds []int, err error) {
	data, control := make([]byte, 512), make([]byte, unix.CmsgSpace(4*MaxFDs))
	n, controlSize, _, _, err := unix.Recvmsg(socket, data, control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return "", nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlSize])
	if len(messages) > 0 {
		fds, err = unix.ParseUnixRights(&messages[0])
	}
	return string(data[:n]), fds, err
}

func receiveConfig(config *Config) (trees []int, err error) {
	for {
		switch message, fds, err := Receive(BootFD); {
		case err != nil:
			return nil, err
		case message == TreesMessage:
			trees = append(trees, fds...)
		case message == ConfigMessage && len(fds) == 1:
			file := os.NewFile(uintptr(fds[0]), "config")
			return trees, errors.Join(json.NewDecoder(file).Decode(config), file.Close())
		default:
			return nil, errors.New("the daemon has gone")
		}
	}
}

// MemoryFile returns a file in memory that holds data, and cannot grow.
func MemoryFile(data []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("paddock", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "memfd")
	if _, err = file.WriteAt(data, 0); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_GROW|unix.F_SEAL_SHRINK|unix.F_SEAL_SEAL)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// leaveHost gives up all of the host's files but the guest's own.
func leaveHost() error {
	if err := pivot(stage); err != nil {
		return fmt.Errorf("leaving the host's files: %w", err)
	}
	return nil
}

func pivot(root string) error {
	if err := unix.Chdir(root); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return err
	}
	return errors.Join(unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/"))
}

func (k *keeper) answerRequests() {
	for {
		conn, _, err := unix.Accept4(ControlFD, unix.SOCK_CLOEXEC)
		if err != nil {
			time.Sleep(10 * time.Millisecond) // out of descriptors, most likely
			continue
		}
		request, _, _ := Receive(conn)
		k.answer(conn, request)
	}
}

// answer takes over conn.
func (k *keeper) answer(conn int, request string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	var rights []byte
	var err error
	switch {
	case request == Hello:
		rights = unix.UnixRights(k.handed[:]...)
	case request == Lend:
		if err = k.lend(conn); err == nil {
			return
		}
	case request != Freeze && request != Thaw:
		err = errors.New("unknown request")
	case k.loan != nil:
		k.loan.thawAfter = request == Thaw
	case request == Freeze:
		err = k.freezer.freeze(k.proc)
	default:
		k.freezer.thaw()
	}
	if err != nil {
		say(conn, err.Error(), nil)
	} else {
		say(conn, k.state(), rights)
	}
	closeFD(conn)
}

func (k *keeper) state() string {
	if k.freezer.release != nil || k.loan != nil && !k.loan.thawAfter {
		return Frozen
	}
	return Running
}

func say(conn int, message string, rights []byte) {
	_ = unix.Sendmsg(conn, []byte(message), rights, nil, unix.MSG_NOSIGNAL) // the caller may have gone
}

// end ends the sandbox. The reason is the first line of the keeper's log.
func end(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
	os.Exit(1)
}

func closeFD(fd int) { _ = unix.Close(fd) }
