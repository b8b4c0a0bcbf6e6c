//go:build linux

package server

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

// listPortsTimeout bounds how long a silent guest can hold up a pause.
const listPortsTimeout = 5 * time.Second

func (s *Server) portRoutes() map[string]handler {
	return map[string]handler{
		"GET /v1/sandboxes/{ref}/ports":                 s.listPorts,
		"POST /v1/sandboxes/{ref}/ports/{port}/connect": s.connectPort,
	}
}

func (s *Server) connectPort(w http.ResponseWriter, r *http.Request) error {
	port, err := strconv.Atoi(r.PathValue("port"))
	if err != nil {
		return api.Errorf(api.Invalid, "%q is not a port", r.PathValue("port"))
	}
	if !strings.EqualFold(r.Header.Get("Upgrade"), api.TunnelProtocol) {
		return api.Errorf(api.Invalid, "a connection to a port needs the header `Upgrade: %s`", api.TunnelProtocol)
	}
	inside, err := s.sandboxes.Dial(r.Context(), r.PathValue("ref"), port)
	if err != nil {
		return err
	}
	defer inside.Close()
	raw, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer raw.Close()
	defer context.AfterFunc(r.Context(), func() { _, _ = raw.Close(), inside.Close() })()
	const head = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: " + api.TunnelProtocol + "\r\n\r\n"
	_, err = io.WriteString(raw, head)
	if errors.Join(err, raw.SetDeadline(time.Time{})) == nil {
		_ = wire.Join(wire.NewConn(hijacked{raw, buffered.Reader}).Tunnel(), inside) // the caller sees a cut by itself
	}
	return nil
}

func (s *Server) listPorts(w http.ResponseWriter, r *http.Request) error {
	agent, release, err := s.sandboxes.AwakeAgent(r.Context(), r.PathValue("ref"))
	if err != nil {
		return err
	}
	defer release()
	ctx, cancel := context.WithTimeout(r.Context(), listPortsTimeout)
	defer cancel()
	ports, err := agent.Ports(ctx)
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, ports)
}
