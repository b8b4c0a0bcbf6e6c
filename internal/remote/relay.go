package remote

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
)

// Relay is what ssh runs on the host. It joins each connection of a link to one from dial, until the link ends.
func Relay(ctx context.Context, from io.Reader, to io.WriteCloser, dial func(context.Context) (net.Conn, error)) error {
	if _, err := io.WriteString(to, "\n"+Protocol+"\n"); err != nil {
		return err
	}
	callers, err := Listen(from, to)
	if err != nil {
		return err
	}
	for {
		caller, ended := callers.Accept()
		if ended != nil {
			return nil //nolint:nilerr // the caller's leaving is no failure
		}
		go func() {
			defer caller.Close()
			if daemon, err := dial(ctx); err != nil {
				refuse(caller, err)
			} else {
				join(caller, daemon)
			}
		}()
	}
}

func join(caller, daemon net.Conn) {
	go func() {
		// A daemon that has stopped reading may still have an answer on its way.
		_, _ = io.Copy(daemon, caller)
		_, _ = io.Copy(io.Discard, caller)
		daemon.Close()
	}()
	_, _ = io.Copy(caller, daemon)
}

// refuse answers in the daemon's place.
func refuse(caller net.Conn, err error) {
	request, failed := http.ReadRequest(bufio.NewReader(caller))
	if failed != nil {
		return
	}
	failure := api.AsError(err)
	body, _ := json.Marshal(failure) // strings always marshal
	reply := http.Response{
		StatusCode: failure.Kind.HTTPStatus(), ProtoMajor: 1, ProtoMinor: 1, Request: request, Close: true,
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	}
	_ = reply.Write(caller)
}
