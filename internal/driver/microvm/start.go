//go:build linux

package microvm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/launch"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/bridge/contract"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/kernel"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/monitor"
	"github.com/paddock-sandbox/paddock/internal/guest/machine/bootwire"
	"github.com/paddock-sandbox/paddock/internal/image"
)

const maxCPUs = 64

// machineFor gives the guest's kernel memory of its own, beyond the limit on its commands.
func machineFor(limits api.Limits, emulated bool) monitor.Machine {
	const kernelBytes, pageTableShare, step = 112 << 20, 32, 2 << 20
	memory := (limits.MemoryBytes + limits.MemoryBytes/pageTableShare + kernelBytes) / step * step
	cpus := cmp.Or(int(math.Ceil(limits.CPUs)), runtime.NumCPU())
	if emulated {
		cpus = 1 // with more, each file operation takes several times as long
	}
	return monitor.Machine{MemoryBytes: memory, CPUs: min(cpus, maxCPUs), Emulated: emulated}
}

// Start implements driver.Driver.
func (d Driver) Start(ctx context.Context, spec driver.Spec) (driver.Guest, error) {
	p, err := d.platform(ctx, spec.Agent)
	if err != nil {
		return nil, err
	}
	g := d.newGuest(spec.RunDir)
	g.needs = p.needs(spec)
	memory := filepath.Join(spec.Memory, machineFile)
	if spec.Memory != "" {
		g.needs, err = p.checkSave(spec)
	} else {
		memory, err = p.blank(ctx, g.needs.Machine)
	}
	if err == nil {
		err = g.spawn(d.Helper, Kernels(d.Dir), spec, memory)
	}
	if err == nil {
		err = g.Release(spec.Confine)
	}
	if err == nil {
		if err = g.wake(ctx, spec); err != nil {
			err = g.explainFailure(ctx, err)
		}
	}
	if err != nil {
		err = errors.Join(err, g.Abort(ctx))
		g.Close()
		return nil, err
	}
	return g, nil
}

// hostEnds are the other ends of a monitor's sockets.
type hostEnds struct{ files, init, frames *os.File }

func monitorFiles(l *launch.Launch) (files monitor.Files, ends hostEnds) {
	files = monitor.Files{Control: l.Listener(controlSocket), Console: l.LogFile(consoleLog), Log: l.LogFile(launch.KernelLog)}
	pair := func(theirs **os.File) *os.File {
		ours, other := l.SocketPair(unix.SOCK_STREAM)
		*theirs = l.Hand(other)
		return ours
	}
	ends = hostEnds{files: pair(&files.Files), init: pair(&files.Init), frames: pair(&files.Frames)}
	if l.Err == nil {
		l.Check(unix.SetsockoptInt(int(ends.files.Fd()), unix.SOL_SOCKET, unix.SO_SNDBUF, contract.FilesBuffer))
	}
	return files, ends
}

// spawn starts both processes, held back.
func (g *guest) spawn(helper, kernels string, spec driver.Spec, memory string) error {
	spec.Image.Binds = append(slices.Clone(spec.Image.Binds), image.Bind{Source: kernel.Dir(kernels, g.needs.Kernel), Target: bootwire.KernelDir, UserOwned: true})
	l := &launch.Launch{RunDir: spec.RunDir}
	defer l.CloseHanded()
	l.Check(g.needs.write(spec.RunDir))
	files, ends := monitorFiles(l)
	var packets, table *os.File
	g.link, packets = l.LinkPair()
	g.init, files.Memory, files.Devices = ends.init, l.Open(memory, os.O_RDONLY), devicesPipe(l, memory, g.needs.MemoryBytes)
	if spec.Memory != "" {
		table = l.Open(filepath.Join(spec.Memory, tableFile), os.O_RDONLY)
	}
	g.Kernel = l.Start(monitor.Command(l, helper, g.monitor, g.needs.Machine, files))
	g.Server = l.Start(l.ServerCommand(helper, contract.Name, spec, g.link, l.Hand(ends.files), files.Files, l.Hand(ends.frames), l.Hand(packets), g.init, table))
	if l.Err == nil {
		// Handing a file over made it block, for every process that shares it.
		g.link = l.Pollable(g.link)
	}
	return l.Err
}

// devicesPipe gives the rest of a machine's file, from offset on. Later versions of QEMU refuse the file itself.
func devicesPipe(l *launch.Launch, path string, offset int64) *os.File {
	file, err := os.Open(path)
	if l.Check(err); err != nil {
		return nil
	}
	theirs, ours, err := os.Pipe()
	if l.Check(err); err != nil {
		file.Close()
		return nil
	}
	go func() {
		defer launch.CloseFiles(file, ours)
		_, _ = io.Copy(ours, io.NewSectionReader(file, offset, monitor.MaxFileBytes)) // the monitor says so if it gets too little
	}()
	return l.Hand(theirs)
}

// wake returns once the guest has the right time and randomness of its own, and a blank one its sandbox.
func (g *guest) wake(ctx context.Context, spec driver.Spec) error {
	if err := g.ask(ctx, contract.GoOn); err != nil {
		return err
	}
	// An order that waited for the machine to load would carry a stale time.
	if _, err := g.monitor.IsRunning(ctx, g.control()); err != nil {
		return err
	}
	if spec.Memory != "" {
		return g.order(ctx, nil)
	}
	start := &bootwire.Start{
		MemoryBytes: spec.Limits.MemoryBytes, SharedBytes: min(spec.Limits.MemoryBytes/2, spec.Limits.DiskBytes), AgentConfig: spec.AgentConfig,
	}
	for _, share := range spec.Shares {
		start.Shares = append(start.Shares, bootwire.Share{Target: share.Target, Writable: share.Writable})
	}
	return g.order(ctx, start)
}

// explainFailure prefers what a dying process said to the broken call that followed.
func (g *guest) explainFailure(ctx context.Context, err error) error {
	if _, said := errors.AsType[initError](err); said {
		return api.Errorf(api.Invalid, "the sandbox did not start: %w", err)
	}
	if ended := g.EndsSoon(ctx); ctx.Err() != nil {
		return ctx.Err()
	} else if ended {
		err = errors.New(g.Reason())
	}
	return launch.WithHostHint(fmt.Errorf("the sandbox did not start: %w", err))
}
