//go:build linux

package gvisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"gvisor.dev/gvisor/pkg/sentry/control/controlapi"
	"gvisor.dev/gvisor/pkg/urpc"
	"gvisor.dev/gvisor/runsc/boot/sentryapi"

	"github.com/paddock-sandbox/paddock/internal/driver"
)

// phase says whether a guest is frozen. The kernel counts its pauses, cannot be
// asked for the count, and dies of one resume too many, so a file keeps it for
// the next daemon.
type phase byte

const (
	thawed   phase = 't'
	frozen   phase = 'f'
	changing phase = '?'
)

var _ driver.Saver = (*guest)(nil)

func (g *guest) readPhase() {
	if data, _ := os.ReadFile(filepath.Join(g.RunDir, frozenFile)); len(data) == 1 {
		g.phase = phase(data[0])
	}
}

// setPhase overwrites in place, which works on a full disk too.
func (g *guest) setPhase(next phase) error {
	file, err := os.OpenFile(filepath.Join(g.RunDir, frozenFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if _, err = file.Write([]byte{byte(next)}); err == nil {
		g.phase = next
	}
	return errors.Join(err, file.Close())
}

func (g *guest) Frozen() (isFrozen, sure bool) { return g.phase == frozen, g.phase != changing }

func (g *guest) Assume(isFrozen bool) error {
	if isFrozen {
		return g.setPhase(frozen)
	}
	return g.setPhase(thawed)
}

func (g *guest) Freeze(ctx context.Context) error {
	return g.changePhase(ctx, frozen, sentryapi.ContMgrPause)
}

func (g *guest) Thaw(ctx context.Context) error {
	return g.changePhase(ctx, thawed, sentryapi.ContMgrResume)
}

func (g *guest) changePhase(ctx context.Context, next phase, method string) error {
	switch g.phase {
	case next:
		return nil
	case changing:
		return errors.New("it is not known whether the sandbox is frozen")
	}
	return withKernel(ctx, g.RunDir, func(kernel *urpc.Client) error {
		if err := g.setPhase(changing); err != nil {
			return err
		}
		if err := kernel.Call(method, nil, nil); err != nil {
			return err
		}
		return g.setPhase(next)
	})
}

// CPUTime reads the root of the kernel's own cgroups, which every process is below.
func (g *guest) CPUTime(ctx context.Context) (time.Duration, error) {
	request := controlapi.CgroupsReadArgs{Args: []controlapi.CgroupsReadArg{
		{File: controlapi.CgroupControlFile{Controller: "cpu", Path: "/", Name: "cpu.stat"}},
	}}
	var reply controlapi.CgroupsResults
	err := withKernel(ctx, g.RunDir, func(kernel *urpc.Client) error {
		return kernel.Call(sentryapi.CgroupsReadControlFiles, &request, &reply)
	})
	if err != nil {
		return 0, err
	}
	var microseconds int64
	for _, result := range reply.Results {
		if _, err := fmt.Sscanf(result.Data, "usage_usec %d", &microseconds); err == nil {
			return time.Duration(microseconds) * time.Microsecond, nil
		}
	}
	return 0, fmt.Errorf("the kernel reported its CPU time as %.100v", reply.Results)
}
