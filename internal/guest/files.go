//go:build linux

package guest

import (
	"os"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
	"github.com/paddock-sandbox/paddock/internal/tarcopy"
)

func (a *Agent) readTar(conn *wire.Conn, request api.ArchiveRequest) error {
	return a.withPath(request, func(path string) error {
		if _, err := os.Lstat(path); err != nil {
			return tarcopy.Describe(err)
		}
		if err := conn.SendJSON(wire.TypeReply, nil); err != nil {
			return err
		}
		if err := tarcopy.Pack(wire.DataWriter{Conn: conn}, path); err != nil {
			return err
		}
		return conn.Send(wire.TypeEnd, nil)
	})
}

func (a *Agent) writeTar(conn *wire.Conn, request api.ArchiveRequest) error {
	return a.withPath(request, func(path string) error {
		if err := conn.SendJSON(wire.TypeReply, nil); err != nil {
			return err
		}
		options := tarcopy.Options{Top: string(request.Top), Trusted: true}
		result, err := tarcopy.Unpack(&wire.DataReader{Conn: conn}, path, options)
		if err != nil {
			return err
		}
		return conn.SendJSON(wire.TypeReply, result)
	})
}

// withPath runs work on the request's absolute path, with its user's rights.
func (a *Agent) withPath(request api.ArchiveRequest, work func(path string) error) error {
	user, err := a.account(request.User)
	if err != nil {
		return err
	}
	path := wire.ResolvePath(string(request.Path), a.startingFolder(user), user.home)
	return user.do(func() error { return work(path) })
}
