// Package unixsock opens Unix sockets at paths of any length.
package unixsock

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
)

// maxAddress is below the size of sun_path on every system.
const maxAddress = 100

// Dial connects to the socket at path.
func Dial(ctx context.Context, network, path string) (*net.UnixConn, error) {
	return withAddress(path, func(address string) (*net.UnixConn, error) {
		var dialer net.Dialer
		conn, err := dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return conn.(*net.UnixConn), nil
	})
}

// Listen makes a socket at path. Closing it leaves the file in place.
func Listen(network, path string) (*net.UnixListener, error) {
	return withAddress(path, func(address string) (*net.UnixListener, error) {
		listener, err := net.ListenUnix(network, &net.UnixAddr{Net: network, Name: address})
		if err == nil {
			listener.SetUnlinkOnClose(false)
		}
		return listener, err
	})
}

// withAddress shortens a long path by going through a descriptor of its folder.
func withAddress[T any](path string, use func(address string) (T, error)) (T, error) {
	if len(path) <= maxAddress {
		return use(path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		var none T
		return none, err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)))
}
