package guestclient

import (
	"context"
	"io"
	"net"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/standin"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

func errorOf[T any](_ T, err error) error { return err }

func finished[T any](finish Pending[T], err error) error {
	if err != nil {
		return err
	}
	return errorOf(finish())
}

func drained[T io.ReadCloser](r T, err error) error {
	if err != nil {
		return err
	}
	defer r.Close()
	return errorOf(io.Copy(io.Discard, r))
}

func heard(ctx context.Context, l *Listener, err error) error {
	if err != nil {
		return err
	}
	defer l.Close()
	defer context.AfterFunc(ctx, l.Close)()
	for out := (Output{}); err == nil && out.Exit == nil; {
		out, err = l.Next(ctx)
	}
	return err
}

func input() io.Reader { return strings.NewReader("input") }

// everyCall has each method of Client, taken to its end.
func everyCall(ctx context.Context, c *Client) map[string]func() error {
	return map[string]func() error{
		"Hello":       func() error { return errorOf(c.Hello(ctx)) },
		"Configure":   func() error { return c.Configure(ctx, wire.Configure{}) },
		"Shutdown":    func() error { return c.Shutdown(ctx) },
		"KillLargest": func() error { return errorOf(c.KillLargest(ctx, "")) },
		"Ports":       func() error { return errorOf(c.Ports(ctx)) },
		"Run":         func() error { return errorOf(c.Run(ctx, api.Command{}, Streams{Stdin: input()})) },
		"Attach":      func() error { return errorOf(c.Attach(ctx, "", api.AttachRequest{Mode: api.Follow}, Streams{})) },
		"Start":       func() error { return errorOf(c.Start(ctx, api.Command{})) },
		"Processes":   func() error { return errorOf(c.Processes(ctx)) },
		"Signal":      func() error { return c.Signal(ctx, "", "") },
		"Kill":        func() error { return errorOf(c.Kill(ctx, "")) },
		"ReadTar":     func() error { return drained(c.ReadTar(ctx, api.ArchiveRequest{})) },
		"WriteTar":    func() error { return errorOf(c.WriteTar(ctx, api.ArchiveRequest{}, input())) },
		"OnFile":      func() error { return errorOf(c.OnFile(ctx, wire.OpStat, wire.File{})) },
		"ListDir":     func() error { return finished(c.ListDir(ctx, wire.File{})) },
		"Watch":       func() error { return errorOf(c.Watch(ctx, wire.File{})) },
		"Events":      func() error { return finished(c.Events(ctx, wire.Watcher{})) },
		"Unwatch":     func() error { return c.Unwatch(ctx, "") },
		"OpenFile":    func() error { return drained(c.OpenFile(ctx, wire.File{})) },
		"WriteFile":   func() error { return finished(c.WriteFile(ctx, wire.File{}, input())) },
		"ListShared":  func() error { return finished(c.ListShared(ctx)) },
		"Steer":       func() error { return errorOf(c.Steer(ctx, wire.Steer{})) },
		"StartShared": func() error { l, err := c.StartShared(ctx, api.Command{}, wire.Shared{}); return heard(ctx, l, err) },
		"Listen":      func() error { l, err := c.Listen(ctx, wire.Listen{}); return heard(ctx, l, err) },
		"Dial": func() error {
			tunnel, err := c.Dial(ctx, 80)
			if err == nil {
				defer context.AfterFunc(ctx, func() { _ = tunnel.Close() })()
			}
			return drained(tunnel, err)
		},
		"Transport": func() error {
			agent, _, err := c.Transport().Start(ctx, api.Command{}, false)
			if err == nil {
				near, far := net.Pipe()
				context.AfterFunc(ctx, func() { _ = far.Close() })
				Relay(wire.NewConn(near), agent)
			}
			return err
		},
	}
}

type countedConn struct {
	net.Conn
	open   *atomic.Int64
	closed atomic.Bool
}

// Write takes a command's frames as a window would: a second sender that waits for a mutex stops the made-up clock.
func (c *countedConn) Write(frame []byte) (int, error) {
	if wire.Type(frame[0]) >= wire.TypeStdin {
		return len(frame), nil
	}
	return c.Conn.Write(frame)
}

func (c *countedConn) Close() error {
	if !c.closed.Swap(true) {
		c.open.Add(-1)
	}
	return c.Conn.Close()
}

// callStandIn runs on a made-up clock, and fails if the call leaves a goroutine or a connection.
func callStandIn(t *testing.T, manner func(standin.Call), method string) (took time.Duration, err error) {
	synctest.Test(t, func(t *testing.T) {
		var open atomic.Int64
		c := New(func(ctx context.Context) (net.Conn, error) {
			host, agent := net.Pipe()
			go func() {
				if call, err := standin.Accept(agent, 256<<10); err == nil {
					manner(call)
				}
			}()
			open.Add(1)
			return &countedConn{Conn: host, open: &open}, nil
		}, "made-up")
		ctx, cancel := context.WithTimeout(t.Context(), replyTimeout+time.Second)
		defer cancel()
		began := time.Now()
		err = everyCall(ctx, c)[method]()
		took = time.Since(began)
		if time.Sleep(time.Minute); open.Load() != 0 {
			t.Errorf("%s left %d connections open", method, open.Load())
		}
	})
	return took, err
}

func TestEveryCallOutlastsEveryBadAgent(t *testing.T) {
	for name, manner := range standin.Manners {
		t.Run(name, func(t *testing.T) {
			for method := range reflect.TypeFor[*Client]().Methods() {
				if everyCall(t.Context(), nil)[method.Name] == nil {
					t.Fatalf("add %s to everyCall", method.Name)
				}
				took, err := callStandIn(t, manner, method.Name)
				switch name {
				case "silent", "drips", "babbles", "swells":
					// The caller's patience is longer, so it was the client that gave up.
					if err == nil || took > replyTimeout {
						t.Errorf("%s gave %v after %s", method.Name, err, took)
					}
				default:
					if took > 2*replyTimeout {
						t.Errorf("%s outlasted its context, and took %s", method.Name, took)
					}
				}
			}
		})
	}
}
