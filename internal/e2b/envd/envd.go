//go:build linux

// Package envd answers for the service that E2B runs in every sandbox: processes,
// terminals, files and watches. It runs in the daemon, over the guest's agent.
//
// A call to the agent holds up a pause only until it is first answered. Streams of
// output and events are taken up again after a break; a transfer that is cut fails.
package envd

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/e2b"
	"github.com/paddock-sandbox/paddock/internal/edge"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	tokenHeader = "X-Access-Token" //nolint:gosec // a header's name
	// retryPause is the wait before a broken stream is tried again, and retryPatience how long that goes on.
	retryPause    = 100 * time.Millisecond
	retryPatience = 30 * time.Second
)

type service struct {
	// open ends when the daemon stops.
	open    context.Context
	manager *sandbox.Manager
	signers *e2b.Signers
	turns   turns
}

// Mount serves envd's port of every sandbox, and signed URLs on the API's origin. Streams end with ctx.
func Mount(ctx context.Context, front *edge.Server, manager *sandbox.Manager) {
	s := &service{open: ctx, manager: manager, signers: &e2b.Signers{Manager: manager}, turns: turns{queues: map[string]*queue{}}}
	mux := http.NewServeMux()
	for method, handler := range map[string]func(*call) error{
		"process.Process/Start":       serverStream((*call).start),
		"process.Process/Connect":     serverStream((*call).connect),
		"process.Process/StreamInput": (*call).streamInput,
		"process.Process/List":        unary((*call).listProcesses),
		"process.Process/SendInput":   unary((*call).sendInput),
		"process.Process/CloseStdin":  unary((*call).closeStdin),
		"process.Process/SendSignal":  unary((*call).sendSignal),
		"process.Process/Update":      unary((*call).update),

		"filesystem.Filesystem/Stat":             unary((*call).stat),
		"filesystem.Filesystem/ListDir":          unary((*call).listDir),
		"filesystem.Filesystem/MakeDir":          unary((*call).makeDir),
		"filesystem.Filesystem/Move":             unary((*call).move),
		"filesystem.Filesystem/Remove":           unary((*call).remove),
		"filesystem.Filesystem/WatchDir":         serverStream((*call).watchDir),
		"filesystem.Filesystem/CreateWatcher":    unary((*call).createWatcher),
		"filesystem.Filesystem/GetWatcherEvents": unary((*call).watcherEvents),
		"filesystem.Filesystem/RemoveWatcher":    unary((*call).removeWatcher),
	} {
		mux.Handle("POST /"+method, s.rpc(handler))
	}
	mux.HandleFunc("GET /health", s.health)
	mux.HandleFunc("/files", s.files)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		failHTTP(w, api.Errorf(api.Unsupported, "Paddock does not implement %s %s in a sandbox", r.Method, r.URL.EscapedPath()))
	})
	front.HandleService(edge.EnvdPort, mux)
	front.HandleKeyless("/files", http.HandlerFunc(s.files))
}

// health wakes nothing, since the SDKs ask it to learn whether a sandbox is paused.
func (s *service) health(w http.ResponseWriter, r *http.Request) {
	if access, err := e2b.Lookup(s.manager, edge.TargetOf(r.Context()).SandboxID); err != nil || !access.Running {
		failHTTP(w, e2b.ErrGone)
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(http.StatusNoContent)
}

// call is one request to a sandbox, by someone who may make it.
type call struct {
	*service
	ctx    context.Context
	w      http.ResponseWriter
	r      *http.Request
	access e2b.Access
	user   string
	// timeout is what the caller set for a call of Connect's, if anything.
	timeout   time.Duration
	heldTurns []func()
}

// ask makes a call to the agent, for which it wakes the sandbox if that is allowed.
func ask[T any](c *call, do func(*guestclient.Client) (T, error)) (result T, err error) {
	agent, release, err := c.manager.RunningAgent(c.ctx, c.access.ID)
	if err != nil {
		if _, gone := e2b.Lookup(c.manager, c.access.ID); gone != nil {
			return result, gone
		}
		if api.IsKind(err, api.Internal) && c.ctx.Err() == nil { // the cause may name the host's paths
			slog.Error("waking a sandbox", "id", c.access.ID, "error", err)
			return result, api.Errorf(api.Unavailable, "the sandbox could not be woken; the server's log says why")
		}
		return result, api.Errorf(api.Unavailable, "%v", err)
	}
	defer release()
	return do(agent)
}

// collect is await for an answer that is held whole.
func collect[T any](c *call, begin func(*guestclient.Client) (guestclient.Pending[[]T], error)) ([]T, error) {
	if err := c.awaitTurn(largeAnswer); err != nil {
		return nil, err
	}
	return await(c, begin)
}

// await is ask for a call whose answer comes later.
func await[T any](c *call, begin func(*guestclient.Client) (guestclient.Pending[T], error)) (result T, err error) {
	finish, err := ask(c, begin)
	if err != nil {
		return result, err
	}
	return finish()
}

// askAgain is ask for a stream that goes on. That must not undo a pause: it sits
// out one that the SDK cannot see, and fails with e2b.ErrGone at any other.
func askAgain[T any](c *call, do func(*guestclient.Client) (T, error)) (result T, err error) {
	for deadline := time.Now().Add(retryPatience); ; {
		agent, release, err := c.manager.AwakeAgent(c.ctx, c.access.ID)
		if err == nil {
			result, err = do(agent)
			release()
		}
		switch {
		case err == nil:
			return result, nil
		case !c.isRunning():
			return result, e2b.ErrGone
		case api.IsKind(err, api.Asleep):
			deadline = time.Now().Add(retryPatience)
		case !api.IsKind(err, api.Unavailable) || time.Now().After(deadline):
			return result, err
		}
		if err := c.rest(); err != nil {
			return result, err
		}
	}
}

// rest keeps a guest that breaks every connection from making the daemon spin.
func (c *call) rest() error {
	select {
	case <-c.ctx.Done():
		return c.ctx.Err()
	case <-time.After(retryPause):
		return nil
	}
}

func (c *call) isRunning() bool {
	access, err := e2b.Lookup(c.manager, c.access.ID)
	return err == nil && access.Running
}

// explain names the cause of a failure that is only an effect.
func (c *call) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case c.isMoving():
		return ErrMoving
	case c.open.Err() != nil && c.ctx.Err() != nil:
		return api.Errorf(api.Unavailable, "the server is stopping; the sandbox's processes go on")
	case c.ctx.Err() != nil:
		return c.ctx.Err()
	case api.IsKind(err, api.Unavailable) && !c.isRunning():
		if _, gone := e2b.Lookup(c.manager, c.access.ID); gone != nil {
			return gone
		}
	}
	return err
}
