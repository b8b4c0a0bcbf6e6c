// Package console serves the page on which a person supervises sandboxes. It reaches
// the daemon through package client alone, and offers the page only the calls that it needs.
package console

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/paths"
)

// Host serves the console on this machine's loopback, from Open until Close.
type Host struct {
	Client *client.Client
	// Dirs keep the journals of applies.
	Dirs paths.Dirs

	mu     sync.Mutex
	open   *console // nil while closed
	port   int
	server *http.Server
	cut    context.CancelFunc
}

// Open starts to listen if need be, and returns a new login.
func (h *Host) Open(request api.ConsoleRequest) (api.ConsoleLogin, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case request.Port < 0 || request.Port > 65535:
		return api.ConsoleLogin{}, api.Errorf(api.Invalid, "%d is not a port", request.Port)
	case h.open == nil:
		if err := h.start(request.Port); err != nil {
			return api.ConsoleLogin{}, err
		}
	case request.Port != 0 && request.Port != h.port:
		return api.ConsoleLogin{}, api.Errorf(api.Conflict, "the console is being served on port %d", h.port).
			WithHint("To move it, run `paddock ui --stop` first.")
	}
	// No request has a fragment, so the code reaches no log.
	return api.ConsoleLogin{URL: fmt.Sprintf("http://127.0.0.1:%d/#login=%s", h.port, h.open.logins.newCode(time.Now())), Port: h.port}, nil
}

func (h *Host) start(port int) error {
	page, err := builtPage(assets)
	if err != nil {
		return err
	}
	listener, err := listen(cmp.Or(port, api.DefaultConsolePort))
	if err != nil && port == 0 {
		listener, err = listen(0)
	}
	if err != nil {
		return api.Errorf(api.Conflict, "%w", err).WithHint("Choose another with --port, or leave it out.")
	}
	calls, cut := context.WithCancel(context.Background())
	h.open, h.port, h.cut = newConsole(h.Client, h.Dirs, page), listener.Addr().(*net.TCPAddr).Port, cut
	server := &http.Server{
		Handler: h.open, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
		BaseContext: func(net.Listener) context.Context { return calls }, ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelDebug),
	}
	h.server = server
	go func() { _ = server.Serve(listener) }() // it returns at Close
	return nil
}

func listen(port int) (net.Listener, error) {
	return net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
}

// Close ends every login, terminal and preview. An apply in progress is undone first.
func (h *Host) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.open == nil {
		return
	}
	h.cut()
	_ = h.server.Close()
	h.open.reviews.awaitApply()
	h.open = nil
}
