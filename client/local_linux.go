package client

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/procstat"
	"github.com/paddock-sandbox/paddock/internal/unixsock"
)

const ownFolderHint = "Run Paddock as the user who owns that folder, or set PADDOCK_HOME to a folder of your own."

// dialLocal connects to this machine's daemon, and starts it if need be.
func (c *Client) dialLocal(ctx context.Context) (net.Conn, error) {
	conn, err := c.dialSocket(ctx)
	if errors.Is(err, ErrNoDaemon) && !c.noStart {
		return c.startDaemon(ctx)
	}
	return conn, err
}

func (c *Client) dialSocket(ctx context.Context) (net.Conn, error) {
	conn, err := unixsock.Dial(ctx, "unix", c.dirs.Socket())
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, unix.ECONNREFUSED), errors.Is(err, unix.ENOTDIR):
		return nil, api.Errorf(api.Unavailable, "%w", ErrNoDaemon).
			WithHint("It starts by itself when a command needs it.")
	case errors.Is(err, fs.ErrPermission):
		return nil, api.Errorf(api.Denied, "no permission to use Paddock's state in %s", c.dirs.Data).
			WithHint(ownFolderHint)
	case err != nil:
		return nil, err
	}
	// Whoever listens here is sent the user's files and variables.
	uid, err := unixsock.PeerUID(conn)
	if err == nil && uid != os.Geteuid() {
		err = api.Errorf(api.Denied, "the daemon at %s belongs to another user (uid %d)", c.dirs.Socket(), uid).
			WithHint(ownFolderHint)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// processExited counts a zombie as gone: in a container, no one may reap it.
func processExited(pid int) bool {
	stat, err := procstat.Read(pid)
	return err != nil || stat.Ended()
}
