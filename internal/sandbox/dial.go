//go:build linux

package sandbox

import (
	"context"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

// dialAttempts allows for a pause that comes between the wake and the call.
const dialAttempts = 3

// Dial connects to a TCP server in a sandbox, which it wakes if need be. It fails
// as api.Conflict if nothing listens, or if the sandbox is stopped.
//
// The connection outlives ctx, and keeps the sandbox from going idle until it is
// closed. A pause or a stop cuts it: Read then fails, and not with io.EOF.
func (m *Manager) Dial(ctx context.Context, ref string, port int) (conn wire.Duplex, err error) {
	if err := wire.CheckPort(port); err != nil {
		return nil, err
	}
	for range dialAttempts {
		if conn, err = m.dialOnce(ctx, ref, port); !api.IsKind(err, api.Unavailable) {
			break
		}
	}
	return conn, err
}

func (m *Manager) dialOnce(ctx context.Context, ref string, port int) (wire.Duplex, error) {
	agent, release, err := m.RunningAgent(ctx, ref)
	if err != nil {
		return nil, err
	}
	defer release()
	tunnel, err := agent.Dial(ctx, port)
	if err != nil {
		return nil, err
	}
	return tunnel, nil
}
