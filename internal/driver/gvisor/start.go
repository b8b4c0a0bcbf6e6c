//go:build linux

package gvisor

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/launch"
)

const agentLogSize = 4096

// starter is one start in progress.
type starter struct {
	launch.Launch
	spec  driver.Spec
	guest *guest
}

// Start implements driver.Driver.
func (d Driver) Start(ctx context.Context, spec driver.Spec) (driver.Guest, error) {
	build, err := d.buildFor(spec)
	if err != nil {
		return nil, err
	}
	spec.Agent = build.agent
	g := newGuest(d, spec.RunDir)
	g.Build = build.id
	l := &starter{Launch: launch.Launch{RunDir: spec.RunDir}, spec: spec, guest: g}
	guestLink := l.spawn(build)
	l.CloseHanded()
	defer launch.CloseFiles(guestLink)
	err = l.Err
	if err == nil {
		err = g.setPhase(thawed) // now, for the disk may be full by the first freeze
	}
	if err == nil {
		err = g.Release(spec.Confine)
	}
	if err == nil {
		if err = startKernel(ctx, spec, guestLink); err != nil {
			err = explainFailure(ctx, g, err)
		}
	}
	if err == nil {
		return g, nil
	}
	err = errors.Join(err, g.Abort(ctx))
	g.Close()
	return nil, err
}

// spawn starts both processes, held back, and returns the guest's end of the link.
func (l *starter) spawn(programs build) (guestLink *os.File) {
	g := l.guest
	g.link, guestLink = l.LinkPair()
	g.agentLog = l.FixedSizeFile(agentLogSize)
	var kernelEnds, serverEnds []*os.File
	for range 1 + len(l.spec.Shares) {
		kernelEnd, serverEnd := l.SocketPair(unix.SOCK_STREAM)
		kernelEnds, serverEnds = append(kernelEnds, l.Hand(kernelEnd)), append(serverEnds, l.Hand(serverEnd))
	}
	// The kernel takes longest to come up, so it goes first.
	g.Kernel = l.Start(l.kernelCommand(programs.kernel, kernelEnds))
	g.Server = l.Start(l.ServerCommand(programs.server, "paddock-disk", l.spec, g.link, serverEnds...))
	if l.Err == nil {
		// Handing a file over made it block, for every process that shares it.
		g.link = l.Pollable(g.link)
	}
	return guestLink
}

// explainFailure prefers what a dying process said to the broken call that followed.
func explainFailure(ctx context.Context, g *guest, err error) error {
	if _, known := errors.AsType[*api.Error](err); known {
		return err
	}
	if ended := g.EndsSoon(ctx); ctx.Err() != nil {
		return ctx.Err()
	} else if ended && (g.ServerFailed() || !errors.Is(err, errRefused)) {
		err = errors.New(g.Reason())
	}
	return launch.WithHostHint(fmt.Errorf("the sandbox did not start: %w", err))
}
