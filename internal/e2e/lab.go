//go:build linux

package e2e

import (
	"context"
	"net"

	"github.com/paddock-sandbox/paddock/internal/lab"
)

// Lab seals the Env: from the first call on, its commands, and so its daemon,
// run inside a lab, whose DNS they ask and whose CA they trust.
func (e *Env) Lab() *lab.Lab {
	e.t.Helper()
	if e.lab == nil {
		if e.Exists(e.dirs().Log()) {
			e.Must("daemon", "stop") // it is outside
		}
		e.lab = lab.Start(e.t)
		e.Environ = append(e.Environ, e.lab.Environ()...)
	}
	return e.lab
}

func (e *Env) closeLab() {
	if e.lab != nil && !e.labIsBorrowed {
		e.lab.Close()
	}
}

func (e *Env) dialLoopback(ctx context.Context, network, address string) (net.Conn, error) {
	_, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	return e.lab.Dial(ctx, network, "127.0.0.1:"+port)
}
