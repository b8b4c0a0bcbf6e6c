//go:build linux

package gvisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/gvisor/serverconfig"
	"github.com/paddock-sandbox/paddock/internal/hostproc"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/unixsock"
)

const (
	ownNamespaces = unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
	agentLogSize  = 4096
	linkBuffer    = 4 << 20
	// explainWait is how long a failing process is given to say why.
	explainWait = 2 * time.Second
)

// launch is one start in progress. Its methods keep the first error, and after
// one return nil files, so that a step need only look at the end.
type launch struct {
	spec  driver.Spec
	guest *guest
	err   error
	// handed are the files that only the new processes need.
	handed []*os.File
}

// Start implements driver.Driver.
func (d Driver) Start(ctx context.Context, spec driver.Spec) (driver.Guest, error) {
	build, err := d.buildFor(spec)
	if err != nil {
		return nil, err
	}
	spec.Agent = build.agent
	g := newGuest(d, spec.RunDir)
	g.build = build.id
	l := &launch{spec: spec, guest: g}
	guestLink := l.spawn(build)
	closeFiles(l.handed...)
	defer closeFiles(guestLink)
	err = l.err
	if err == nil {
		go g.awaitEnd()
		err = l.release()
	}
	if err == nil {
		if err = startKernel(ctx, spec, guestLink); err != nil {
			err = explainFailure(ctx, g, err)
		}
	}
	if err == nil {
		return g, nil
	}
	for _, process := range []*hostproc.Process{g.kernel, g.server} {
		if process != nil {
			err = errors.Join(err, process.Kill(context.WithoutCancel(ctx)))
		}
	}
	g.Close()
	return nil, err
}

// spawn starts both processes, held back, and returns the guest's end of the link.
func (l *launch) spawn(programs build) (guestLink *os.File) {
	g := l.guest
	g.link, guestLink = l.linkPair()
	g.agentLog = l.fixedSizeFile(agentLogSize)
	var kernelEnds, serverEnds []*os.File
	for range 1 + len(l.spec.Shares) {
		kernelEnd, serverEnd := l.socketPair(unix.SOCK_STREAM)
		kernelEnds, serverEnds = append(kernelEnds, l.hand(kernelEnd)), append(serverEnds, l.hand(serverEnd))
	}
	l.check(os.Mkdir(filepath.Join(l.spec.RunDir, stageDir), 0o700))
	// The kernel takes longest to come up, so it goes first.
	g.kernel = l.start(l.kernelCommand(programs.kernel, kernelEnds))
	g.server = l.start(l.serverCommand(programs.server, serverEnds))
	if l.err == nil {
		// Handing a file over made it block, for every process that shares it.
		g.link = l.pollable(g.link)
	}
	return guestLink
}

// release puts both processes on record and under their limits, and lets them run.
func (l *launch) release() error {
	g := l.guest
	if err := writeRecord(l.spec.RunDir, record{recordVersion, g.kernel.Identity, g.server.Identity, g.build}); err != nil {
		return err
	}
	if err := g.setPhase(thawed); err != nil { // now, for the disk may be full by the first freeze
		return err
	}
	for _, process := range []*hostproc.Process{g.server, g.kernel} {
		if l.spec.Confine != nil {
			if err := l.spec.Confine(process.PID); err != nil {
				return err
			}
		}
		if err := process.Release(); err != nil {
			return err
		}
	}
	return nil
}

func (l *launch) serverCommand(program string, mounts []*os.File) hostproc.Command {
	spec := l.spec
	config := serverconfig.Config{
		Stage: filepath.Join(spec.RunDir, stageDir), Layers: spec.Layers, ImageLayers: spec.Image.Layers,
		Binds:       append(slices.Clone(spec.Image.Binds), image.Bind{Source: spec.Agent, Target: driver.AgentPath, UserOwned: true}),
		VolumeBytes: spec.VolumeBytes, Owner: spec.Image.Owner(), Omit: []string{path.Dir(driver.AgentPath)[1:]},
		Shares: spec.Shares, DiskBytes: spec.Limits.DiskBytes, Restoring: spec.Memory != "",
		Fixed: []string{api.WorkspaceDir}, ReadOnly: []string{path.Dir(driver.AgentPath)},
	}
	if spec.WorkspaceBase != "" {
		config.Omit = append(config.Omit, api.WorkspaceDir[1:])
		config.Binds = append(config.Binds, image.Bind{Source: spec.WorkspaceBase, Target: api.WorkspaceDir, UserOwned: true})
	}
	attr := &syscall.SysProcAttr{Cloneflags: ownNamespaces}
	// Root's server stays root, to serve projects that belong to other users.
	if os.Geteuid() != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return hostproc.Command{
		Path: program, Args: []string{"paddock-disk", spec.RunDir}, Attr: attr, Log: l.logFile(serverLog),
		Env:   []string{"GODEBUG=containermaxprocs=0,updatemaxprocs=0,memprofilerate=0"},
		Files: append([]*os.File{l.jsonFile(config), l.guest.link, l.listener(serverSocket)}, mounts...),
	}
}

func (l *launch) start(command hostproc.Command) *hostproc.Process {
	if l.err != nil {
		return nil
	}
	process, err := hostproc.Start(command)
	if err != nil {
		l.err = explainSpawn(command.Path, err)
	}
	return process
}

func (l *launch) check(err error) {
	if l.err == nil {
		l.err = err
	}
}

func (l *launch) hand(file *os.File) *os.File {
	l.handed = append(l.handed, file)
	return file
}

func (l *launch) socketPair(kind int) (a, b *os.File) {
	fds, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0)
	if l.check(err); err != nil {
		return nil, nil
	}
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket")
}

func (l *launch) linkPair() (host, guest *os.File) {
	host, guest = l.socketPair(unix.SOCK_SEQPACKET)
	for _, end := range []*os.File{host, guest} {
		if end != nil && unix.SetsockoptInt(int(end.Fd()), unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, linkBuffer) != nil {
			l.check(unix.SetsockoptInt(int(end.Fd()), unix.SOL_SOCKET, unix.SO_SNDBUF, linkBuffer))
		}
	}
	return host, guest
}

// pollable replaces file by one that the runtime can wait on without a thread.
func (l *launch) pollable(file *os.File) *os.File {
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if l.check(err); err != nil {
		return file
	}
	file.Close()
	l.check(unix.SetNonblock(fd, true))
	return os.NewFile(uintptr(fd), "link")
}

func (l *launch) listener(name string) *os.File {
	listener, err := unixsock.Listen("unix", filepath.Join(l.spec.RunDir, name))
	if l.check(err); err != nil {
		return nil
	}
	defer listener.Close()
	file, err := listener.File()
	if l.check(err); err == nil {
		l.check(unix.SetNonblock(int(file.Fd()), false))
	}
	return l.hand(file)
}

func (l *launch) logFile(name string) *os.File {
	return l.open(filepath.Join(l.spec.RunDir, name), os.O_WRONLY|os.O_CREATE|os.O_APPEND)
}

func (l *launch) open(path string, flags int) *os.File {
	file, err := os.OpenFile(path, flags, 0o600)
	l.check(err)
	return l.hand(file)
}

// fixedSizeFile returns a file in memory that a guest can be given but cannot grow.
func (l *launch) fixedSizeFile(size int) *os.File {
	fd, err := unix.MemfdCreate("paddock", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if l.check(err); err != nil {
		return nil
	}
	l.check(unix.Ftruncate(fd, int64(size)))
	_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_GROW|unix.F_SEAL_SHRINK|unix.F_SEAL_SEAL)
	l.check(err)
	return os.NewFile(uintptr(fd), "memfd")
}

func (l *launch) jsonFile(value any) *os.File {
	data, err := json.Marshal(value)
	l.check(err)
	file := l.hand(l.fixedSizeFile(len(data)))
	if file != nil {
		_, err = file.WriteAt(data, 0)
		l.check(err)
	}
	return file
}

// explainFailure prefers what a dying process said to the broken call that followed.
func explainFailure(ctx context.Context, g *guest, err error) error {
	if _, known := errors.AsType[*api.Error](err); known {
		return err
	}
	select {
	case <-g.done:
	case <-time.After(explainWait):
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case <-g.done:
		if reason := g.Reason(); firstLineOf(filepath.Join(g.runDir, serverLog)) != "" || !errors.Is(err, errRefused) {
			err = errors.New(reason)
		}
	default:
	}
	return withHostHint(fmt.Errorf("the sandbox did not start: %w", err))
}
