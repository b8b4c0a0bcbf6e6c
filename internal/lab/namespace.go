//go:build linux

package lab

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"sync"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// keeperName is the name under which the running program is started again, to
// hold the namespace. A program with threads cannot enter a user namespace, so
// it asks the keeper for sockets instead.
const keeperName = "paddock-lab-keeper"

func init() {
	if len(os.Args) == 2 && os.Args[0] == keeperName {
		if err := keep(os.Args[1]); err != nil {
			fmt.Fprintln(os.Stderr, "lab:", err)
			os.Exit(1)
		}
		os.Exit(0)
	}
}

// namespace is a network and mount namespace, in a user namespace unless root made it.
type namespace struct {
	keeper *exec.Cmd

	mu      sync.Mutex
	control *os.File
}

func newNamespace(dir string) (*namespace, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "keeper"), os.NewFile(uintptr(pair[1]), "test")
	attr := &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS}
	if uid, gid := os.Geteuid(), os.Getegid(); uid != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		attr.AmbientCaps = []uintptr{unix.CAP_NET_ADMIN, unix.CAP_SYS_ADMIN}
	}
	n := &namespace{control: ours, keeper: &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{keeperName, dir}, Env: []string{"GORACE=atexit_sleep_ms=0"},
		Stdin: theirs, Stderr: os.Stderr, SysProcAttr: attr,
	}}
	err = n.keeper.Start()
	theirs.Close()
	if err != nil {
		return nil, errors.Join(err, ours.Close())
	}
	fd, err := n.socket(unix.AF_INET, unix.SOCK_STREAM) // answered once all is in place
	if err != nil {
		n.close()
		return nil, err
	}
	return n, unix.Close(fd)
}

func (n *namespace) close() {
	n.control.Close()
	_ = n.keeper.Process.Kill()
	_ = n.keeper.Wait()
}

// enter is the start of a command line that runs the rest inside.
func (n *namespace) enter(uid, gid int) []string {
	argv := []string{"/usr/bin/nsenter", "--target", strconv.Itoa(n.keeper.Process.Pid), "--net", "--mount"}
	switch {
	case os.Geteuid() != 0:
		return append(argv, "--user", "--preserve-credentials")
	case uid != 0:
		return append(argv, "--setuid", strconv.Itoa(uid), "--setgid", strconv.Itoa(gid))
	}
	return argv
}

// adopt is a Control function of package net. It swaps a fresh socket for one made inside.
func (n *namespace) adopt(_, _ string, raw syscall.RawConn) error {
	var err error
	controlErr := raw.Control(func(fd uintptr) {
		domain, _ := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_DOMAIN)
		kind, _ := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_TYPE)
		var inside int
		if inside, err = n.socket(domain, kind); err == nil {
			err = errors.Join(
				unix.SetsockoptInt(inside, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1),
				unix.SetsockoptInt(inside, unix.SOL_IP, unix.IP_FREEBIND, 1),
				unix.Dup3(inside, int(fd), unix.O_CLOEXEC), unix.Close(inside))
		}
	})
	return errors.Join(err, controlErr)
}

func (n *namespace) socket(domain, kind int) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if _, err := n.control.Write([]byte{byte(domain), byte(kind)}); err != nil {
		return 0, err
	}
	rights := make([]byte, unix.CmsgSpace(4))
	_, size, _, _, err := unix.Recvmsg(int(n.control.Fd()), make([]byte, 1), rights, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return 0, err
	}
	messages, err := unix.ParseSocketControlMessage(rights[:size])
	if err != nil || len(messages) == 0 {
		return 0, errors.New("the lab's keeper has ended")
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return 0, err
	}
	return fds[0], nil
}

// keep sets the namespace up, and makes sockets until the test hangs up.
func keep(dir string) error {
	if err := errors.Join(addRoutes(), replaceResolver(dir)); err != nil {
		return err
	}
	for request := make([]byte, 2); ; {
		if n, _ := os.Stdin.Read(request); n != len(request) {
			return nil
		}
		fd, err := unix.Socket(int(request[0]), int(request[1])|unix.SOCK_NONBLOCK, 0)
		if err != nil {
			return err
		}
		if err := errors.Join(unix.Sendmsg(0, []byte{0}, unix.UnixRights(fd), nil, 0), unix.Close(fd)); err != nil {
			return err
		}
	}
}

// addRoutes makes the lab's ranges local without giving them to an interface,
// so that they do not count as the machine's own.
func addRoutes() error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	errs := []error{
		netlink.LinkSetUp(loopback),
		netlink.AddrAdd(loopback, &netlink.Addr{IPNet: ipNet(netip.PrefixFrom(HostAddr, 32))}),
	}
	for _, prefix := range []netip.Prefix{Public, Public6, Private} {
		errs = append(errs, netlink.RouteAdd(&netlink.Route{
			LinkIndex: loopback.Attrs().Index, Dst: ipNet(prefix),
			Table: unix.RT_TABLE_LOCAL, Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST,
		}))
	}
	return errors.Join(errs...)
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}

// replaceResolver leaves the lab's DNS as the only source of names. A resolver
// behind a Unix socket, such as systemd's, would be a way out.
func replaceResolver(dir string) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return err
	}
	nsswitch, _ := os.ReadFile("/etc/nsswitch.conf")
	for name, content := range map[string]string{
		"resolv.conf":   "nameserver " + dnsAddr + "\nsearch .\n",
		"hosts":         "127.0.0.1 localhost\n::1 localhost\n",
		"nsswitch.conf": regexp.MustCompile(`(?m)^hosts:.*$`).ReplaceAllString(string(nsswitch), "hosts: files dns"),
	} {
		source := filepath.Join(dir, name)
		if err := os.WriteFile(source, []byte(content), 0o644); err != nil {
			return err
		}
		if err := unix.Mount(source, "/etc/"+name, "", unix.MS_BIND, ""); err != nil && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("replacing /etc/%s: %w", name, err)
		}
	}
	return nil
}
