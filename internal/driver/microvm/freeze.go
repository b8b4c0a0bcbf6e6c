//go:build linux

package microvm

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/diskserver/serverconfig"
	"github.com/paddock-sandbox/paddock/internal/driver/launch"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/bridge/contract"
)

// The bridge is held before the machine stops, and goes on after it does. So it
// tells a later daemon the phase, and a frozen guest's disk never changes.
type phase int

const (
	thawed phase = iota
	frozen
	changing

	// thawPatience is how long a thaw waits for the clock to be set. A guest that does not answer harms only itself.
	thawPatience = 10 * time.Second
)

var _ driver.Saver = (*guest)(nil)

func (g *guest) Frozen() (isFrozen, sure bool) { return g.phase == frozen, g.phase != changing }

// Assume is never needed, since Adopt finds the phase out.
func (*guest) Assume(bool) error { return errors.ErrUnsupported }

func (g *guest) recoverPhase(ctx context.Context) error {
	err := g.ask(ctx, contract.IsHeld)
	if errors.Is(err, launch.Refusal(contract.No)) {
		return nil
	}
	if err != nil {
		return err
	}
	return g.Freeze(ctx)
}

func (g *guest) Freeze(ctx context.Context) error {
	g.phase = changing
	err := g.ask(ctx, contract.Hold)
	if err == nil {
		err = g.monitor.SetRunning(ctx, g.control(), false)
	}
	if err == nil {
		g.phase = frozen
	}
	return err
}

func (g *guest) Thaw(ctx context.Context) error {
	if g.phase == thawed {
		return nil
	}
	g.phase = changing
	err := g.monitor.SetRunning(ctx, g.control(), true)
	if err == nil {
		err = g.ask(ctx, contract.GoOn)
	}
	if err != nil {
		return err
	}
	g.phase = thawed
	ctx, cancel := context.WithTimeout(ctx, thawPatience)
	defer cancel()
	if err := g.order(ctx, nil); err != nil {
		slog.Warn("a machine's clock was not set after a thaw", "run", g.RunDir, "error", err)
	}
	return nil
}

func (g *guest) Pin(ctx context.Context, name string) error {
	if g.phase != frozen {
		return errors.New("only a frozen guest's layer can be pinned")
	}
	return g.ask(ctx, serverconfig.Pin+name)
}
