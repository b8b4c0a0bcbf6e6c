//go:build linux

package server

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

func (s *Server) processRoutes() map[string]handler {
	return map[string]handler{
		"POST /v1/sandboxes/{ref}/processes":                  s.startProcess,
		"GET /v1/sandboxes/{ref}/processes":                   s.listProcesses,
		"POST /v1/sandboxes/{ref}/processes/{process}/attach": s.attachProcess,
		"POST /v1/sandboxes/{ref}/processes/{process}/signal": s.processRoute(signalProcess),
		"POST /v1/sandboxes/{ref}/processes/{process}/kill":   s.processRoute(killProcess),
	}
}

// startProcess also attaches if asked to upgrade, which saves a round trip.
func (s *Server) startProcess(w http.ResponseWriter, r *http.Request) error {
	var command api.Command
	if err := readJSON(w, r, &command); err != nil {
		return err
	}
	if !command.Detach && !wantsStream(r) {
		return needsUpgrade().WithHint(`Ask for the upgrade, or set "detach".`)
	}
	reach := s.sandboxes.Agent
	if r.URL.Query().Get("start") == "false" {
		reach = s.sandboxes.RunningAgent
	}
	agent, release, err := reach(r.Context(), r.PathValue("ref"))
	if err != nil {
		return err
	}
	defer release()
	if !wantsStream(r) {
		process, err := agent.Start(r.Context(), command)
		if err != nil {
			return adviseOnStart(r, err)
		}
		return httpjson.Write(w, http.StatusCreated, process)
	}
	conn, attachment, err := agent.Transport().Start(r.Context(), command, false)
	if err != nil {
		return adviseOnStart(r, err)
	}
	release() // the caller attaches again after a pause
	return relayProcess(r.Context(), w, conn, attachment)
}

func adviseOnStart(r *http.Request, err error) error {
	if api.IsKind(err, api.Exhausted) {
		return api.AsError(err).WithHint("See what runs with `paddock ps %s`, and end some of it with `paddock kill`.", r.PathValue("ref"))
	}
	return err
}

func (s *Server) listProcesses(w http.ResponseWriter, r *http.Request) error {
	agent, release, err := s.sandboxes.RunningAgent(r.Context(), r.PathValue("ref"))
	if api.IsKind(err, api.Conflict) {
		return httpjson.Write(w, http.StatusOK, []api.Process{})
	}
	if err != nil {
		return err
	}
	defer release()
	processes, err := agent.Processes(r.Context())
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, processes)
}

// processRoute is a route about one process. It never starts the sandbox.
func (s *Server) processRoute(route func(http.ResponseWriter, *http.Request, *guestclient.Client) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		agent, release, err := s.sandboxes.RunningAgent(r.Context(), r.PathValue("ref"))
		if err != nil {
			return err
		}
		defer release()
		return adviseOnProcess(r, route(w, r, agent))
	}
}

func adviseOnProcess(r *http.Request, err error) error {
	if api.IsKind(err, api.NotFound) {
		return api.AsError(err).WithHint("`paddock ps %s` lists them, in its first column.", r.PathValue("ref"))
	}
	return err
}

func (s *Server) attachProcess(w http.ResponseWriter, r *http.Request) error {
	var request api.AttachRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	if !wantsStream(r) {
		return needsUpgrade()
	}
	reach := s.sandboxes.RunningAgent
	if request.NoWake {
		reach = s.sandboxes.AwakeAgent
	}
	agent, release, err := reach(r.Context(), r.PathValue("ref"))
	if err != nil {
		return err
	}
	conn, attachment, err := agent.Transport().Attach(r.Context(), r.PathValue("process"), request)
	if release(); err != nil {
		return adviseOnProcess(r, err)
	}
	return relayProcess(r.Context(), w, conn, attachment)
}

func signalProcess(w http.ResponseWriter, r *http.Request, agent *guestclient.Client) error {
	var request api.SignalRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	if err := agent.Signal(r.Context(), r.PathValue("process"), request.Signal); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func killProcess(w http.ResponseWriter, r *http.Request, agent *guestclient.Client) error {
	process, err := agent.Kill(r.Context(), r.PathValue("process"))
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, process)
}

func wantsStream(r *http.Request) bool {
	return strings.EqualFold(r.Header.Get("Upgrade"), api.StreamProtocol)
}

func needsUpgrade() *api.Error {
	return api.Errorf(api.Invalid, "a process's streams need the header `Upgrade: %s`", api.StreamProtocol)
}

// relayProcess takes the connection from HTTP, and joins it to the agent's.
func relayProcess(ctx context.Context, w http.ResponseWriter, agent *wire.Conn, attachment api.Attachment) error {
	defer agent.Close()
	raw, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	defer raw.Close()
	defer context.AfterFunc(ctx, func() { _ = agent.Close() })()
	const head = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: " + api.StreamProtocol + "\r\n\r\n"
	caller := wire.NewConn(hijacked{raw, buffered.Reader})
	_, err = io.WriteString(raw, head)
	if errors.Join(err, raw.SetDeadline(time.Time{}), caller.SendJSON(wire.TypeReply, attachment)) == nil {
		guestclient.Relay(caller, agent)
	}
	return nil // there is no HTTP left to report with, and the caller attaches again
}

// hijacked reads first what the HTTP server had read ahead.
type hijacked struct {
	net.Conn
	ahead *bufio.Reader
}

func (h hijacked) Read(into []byte) (int, error) {
	if h.ahead.Buffered() > 0 {
		return h.ahead.Read(into)
	}
	return h.Conn.Read(into)
}
