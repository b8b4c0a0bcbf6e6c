//go:build !linux

package client

import (
	"context"
	"net"
	"runtime"

	"github.com/paddock-sandbox/paddock/api"
)

func (c *Client) dialLocal(context.Context) (net.Conn, error) {
	return nil, api.Errorf(api.Unsupported, "sandboxes need Linux, and this is %s", runtime.GOOS).
		WithHint("Use a Linux machine with --host ssh://USER@SERVER, or run Paddock in WSL 2.")
}

func processExited(int) bool { return true }
