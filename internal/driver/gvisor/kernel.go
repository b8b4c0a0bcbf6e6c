//go:build linux

package gvisor

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/unet"
	"gvisor.dev/gvisor/pkg/urpc"
	"gvisor.dev/gvisor/runsc/boot/sentryapi"
	"gvisor.dev/gvisor/runsc/config"
	"gvisor.dev/gvisor/runsc/specutils"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/launch"
	"github.com/paddock-sandbox/paddock/internal/hostproc"
	"github.com/paddock-sandbox/paddock/internal/unixsock"
)

const (
	// containerID is the same for all, since each kernel runs one container.
	containerID = "paddock"
	nobody      = 65534
	// maxCachedFiles bounds the memory of the kernel's file cache, at some 2 KiB each.
	maxCachedFiles = 50_000
	// memoryPerCachedFile keeps that cache in proportion to a small memory limit.
	memoryPerCachedFile = 32 << 10
	guestOpenFiles      = 1 << 16
)

// errRefused marks an answer of the kernel, as opposed to a broken connection.
var errRefused = errors.New("its kernel refused")

// kernelCommand runs the kernel as nobody, in namespaces of its own. It uses the
// capabilities that it is given to enter an empty root, and then drops them.
func (l *starter) kernelCommand(program string, mounts []*os.File) hostproc.Command {
	var files []*os.File
	flag := func(name string, given ...*os.File) string {
		var fds []string
		for _, file := range given {
			fds = append(fds, strconv.Itoa(3+len(files)))
			files = append(files, file)
		}
		return "--" + name + "=" + strings.Join(fds, ",")
	}
	limits := l.spec.Limits
	cpus := strconv.Itoa(kernelCPUs(limits))
	mountConfs := make(specutils.GoferMountConfFlags, len(mounts))
	for i := range mountConfs {
		mountConfs[i].Lower = specutils.Lisafs
	}
	args := []string{
		"paddock-gvisor", "--rootless", "--directfs=false", "--overlay2=none", "--allow-suid",
		"--network=sandbox", "--in-sandbox-cgroup=v2", "--signal-unkillable-policy=linux",
		// A restored copy resets the connections whose other end it has lost.
		"--allow-live-tcp-migration=false", "--restore-spec-validation=ignore",
		"--dcache=" + strconv.Itoa(cachedFiles(limits)),
		"boot", "--bundle=" + l.spec.RunDir, "--setup-root", "--apply-caps",
		"--cpu-num=" + cpus, "--total-memory=" + strconv.FormatInt(limits.MemoryBytes, 10),
		"--total-host-memory=" + strconv.FormatUint(hostMemory(), 10),
		"--product-name=Paddock", "--gofer-mount-confs=" + mountConfs.String(),
		flag("io-fds", mounts...),
		flag("controller-fd", l.Listener(controlSocket)),
		flag("spec-fd", l.JSONFile(ociSpec(l.spec))),
		flag("stdio-fds", l.JSONFile(l.spec.AgentConfig), l.Open(os.DevNull, os.O_WRONLY), l.guest.agentLog),
		containerID,
	}
	hostUID, hostGID, isRoot := os.Geteuid(), os.Getegid(), os.Geteuid() == 0
	if isRoot {
		hostUID, hostGID = nobody, nobody
	}
	return hostproc.Command{
		Path: program, Args: args, Files: files, Log: l.LogFile(launch.KernelLog),
		Env: []string{"GOMAXPROCS=" + cpus, "GODEBUG=containermaxprocs=0,memprofilerate=0"},
		Attr: &syscall.SysProcAttr{
			Cloneflags:                 launch.Namespaces | unix.CLONE_NEWUSER,
			UidMappings:                []syscall.SysProcIDMap{{ContainerID: nobody, HostID: hostUID, Size: 1}},
			GidMappings:                []syscall.SysProcIDMap{{ContainerID: nobody, HostID: hostGID, Size: 1}},
			GidMappingsEnableSetgroups: isRoot, // to shed root's groups
			Credential:                 &syscall.Credential{Uid: nobody, Gid: nobody},
			AmbientCaps:                []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SYS_CHROOT, unix.CAP_SETPCAP, unix.CAP_SYS_PTRACE},
		},
	}
}

// kernelCPUs is never below 2: with one, the kernel's own threads starve the guest's.
func kernelCPUs(limits api.Limits) int {
	if limits.CPUs == 0 {
		return max(2, runtime.NumCPU())
	}
	return max(2, int(math.Ceil(limits.CPUs)))
}

// cachedFiles leaves room for open files, since a cached one may hold a descriptor.
func cachedFiles(limits api.Limits) int {
	limit := unix.Rlimit{Max: 4096}
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	return int(min(limit.Max/4*3, uint64(limits.MemoryBytes/memoryPerCachedFile), maxCachedFiles))
}

func hostMemory() uint64 {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info)
	return info.Totalram * uint64(info.Unit)
}

func ociSpec(spec driver.Spec) *specs.Spec {
	// Root in the guest is root of the guest's kernel alone.
	capabilities := specutils.AllCapabilities()
	capabilities.Inheritable, capabilities.Ambient = nil, nil
	mounts := []specs.Mount{
		{Type: "tmpfs", Destination: "/dev/shm", Options: []string{"mode=1777", fmt.Sprintf("size=%d", min(spec.Limits.MemoryBytes/2, spec.Limits.DiskBytes))}},
		// The kernel skips a type that it does not know. Without this, it would put
		// an empty /tmp in memory, outside the disk and its limit.
		{Type: "on-disk", Destination: "/tmp"},
		{Type: "cgroup2", Destination: "/sys/fs/cgroup"},
	}
	for _, share := range spec.Shares {
		access := "ro"
		if share.Writable {
			access = "rw"
		}
		mounts = append(mounts, specs.Mount{
			Type: "bind", Source: "/share", Destination: string(share.Target), Options: []string{access, "nosuid"},
		})
	}
	return &specs.Spec{
		Version: specs.Version, Hostname: api.Hostname, Root: &specs.Root{Path: "/"}, Mounts: mounts, Linux: &specs.Linux{},
		Process: &specs.Process{
			Args: []string{driver.AgentPath}, Cwd: "/", Env: []string{"HOME=/"}, Capabilities: capabilities,
			Rlimits: []specs.POSIXRlimit{
				{Type: "RLIMIT_NOFILE", Soft: guestOpenFiles, Hard: guestOpenFiles},
				{Type: "RLIMIT_CORE"},
			},
		},
	}
}

// startKernel plugs in the link, and starts the agent or restores the memory.
func startKernel(ctx context.Context, spec driver.Spec, link *os.File) error {
	network := networkArgs(link)
	network.IsRestore = spec.Memory != ""
	return withKernel(ctx, spec.RunDir, func(kernel *urpc.Client) error {
		if err := kernel.Call(sentryapi.ContMgrSetNetworkArgs, network, nil); err != nil {
			return err
		}
		if spec.Memory != "" {
			return restore(kernel, spec)
		}
		return kernel.Call(sentryapi.ContMgrRootContainerStart, new(containerID), nil)
	})
}

// withKernel makes calls on the kernel's control socket.
func withKernel(ctx context.Context, runDir string, calls func(*urpc.Client) error) error {
	conn, err := unixsock.Dial(ctx, "unix", filepath.Join(runDir, controlSocket))
	if err != nil {
		return err
	}
	defer conn.Close()
	file, err := conn.File()
	if err != nil {
		return err
	}
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if file.Close(); err != nil {
		return err
	}
	socket, err := unet.NewSocket(fd)
	if err != nil {
		return errors.Join(err, unix.Close(fd))
	}
	client := urpc.NewClient(socket)
	defer client.Close()
	defer context.AfterFunc(ctx, func() { _ = socket.Shutdown() })()
	err = calls(client)
	if remote, ok := errors.AsType[urpc.RemoteError](err); ok {
		return fmt.Errorf("%w: %s", errRefused, remote.Message)
	}
	return err
}

func networkArgs(link *os.File) *sentryapi.CreateLinksAndRoutesArgs {
	const prefixLen = 30
	guestIP, gatewayIP := net.IP(driver.GuestAddr.AsSlice()), net.IP(driver.GatewayAddr.AsSlice())
	mask := net.CIDRMask(prefixLen, 32)
	return &sentryapi.CreateLinksAndRoutesArgs{
		FilePayload:   urpc.FilePayload{Files: []*os.File{link}},
		LoopbackLinks: []sentryapi.LoopbackLink{sentryapi.DefaultLoopbackLink},
		FDBasedLinks: []sentryapi.FDBasedLink{{
			Name: "eth0", MTU: driver.LinkMTU, IsProxy: true, NumChannels: 1, ProcessorsPerChannel: 1,
			Addresses: []sentryapi.IPWithPrefix{{Address: guestIP, PrefixLen: prefixLen}},
			Routes:    []sentryapi.Route{{Destination: net.IPNet{IP: guestIP.Mask(mask), Mask: mask}}},
			// Nothing can damage a packet between two processes.
			TXChecksumOffload: true, RXChecksumOffload: true, QDisc: config.QDiscNone,
		}},
		Defaultv4Gateway: sentryapi.DefaultRoute{Name: "eth0", Route: sentryapi.Route{
			Destination: net.IPNet{IP: net.IPv4zero.To4(), Mask: net.CIDRMask(0, 32)}, Gateway: gatewayIP,
		}},
	}
}
