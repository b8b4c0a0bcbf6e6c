//go:build linux

package operator

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/edge"
	"github.com/paddock-sandbox/paddock/internal/remote"
)

// Mount lets the holder of a key open a link, over which native is served as it is on the Unix socket.
func (k *Keys) Mount(front *edge.Server, native http.Handler) {
	front.HandleKeyless("POST "+remote.Route, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cut := context.WithCancel(r.Context())
		defer cut()
		id, done, err := k.admit(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), cut)
		if err == nil {
			defer done()
			audit.Credit(ctx, "", id)
			audit.Subject(ctx, "operator/"+id)
			err = serveLink(audit.WithCaller(ctx, api.AuditEvent{Key: id, Remote: r.RemoteAddr}), w, r, native)
		}
		if err != nil {
			w.Header().Set("Connection", "close")
			edge.Fail(w, err)
		}
	}))
}

// serveLink returns an error only while it can still be the reply.
func serveLink(ctx context.Context, w http.ResponseWriter, r *http.Request, native http.Handler) error {
	if r.Header.Get("Upgrade") != remote.Protocol {
		return api.Errorf(api.Invalid, "a link needs the header `Upgrade: %s`", remote.Protocol)
	}
	raw, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer raw.Close()
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	_, err = io.WriteString(raw, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+remote.Protocol+"\r\n\r\n")
	if errors.Join(err, raw.SetDeadline(time.Time{})) != nil {
		return nil //nolint:nilerr // the caller has gone
	}
	if callers, err := remote.Listen(buffered.Reader, raw); err == nil {
		server := &http.Server{Handler: native, ReadHeaderTimeout: time.Minute, BaseContext: func(net.Listener) context.Context { return ctx }}
		_, _ = server.Serve(callers), server.Close() // it ends with the link
	}
	return nil
}
