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
		WithHint("Run Paddock in a Linux virtual machine, or in WSL 2.")
}

func processExited(int) bool { return true }
