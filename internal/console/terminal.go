package console

import (
	"context"
	"encoding/json"
	"io"
	"net/http"

	"github.com/coder/websocket"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
)

const (
	// outputWindow is how many messages may wait to be drawn, so that endless output cannot fill the browser.
	outputWindow = 16
	// inputBacklog is how many messages may wait for a shell that is not reading.
	inputBacklog = 1024
)

// terminalMessage is a text message from the page. Binary ones are input.
type terminalMessage struct {
	Size *api.TerminalSize `json:"size,omitempty"`
	// Drawn answers one message of output.
	Drawn bool `json:"drawn,omitempty"`
}

// terminal runs a shell, or follows the output of the process that the query names.
// The page begins with its size.
func (c *console) terminal(w http.ResponseWriter, r *http.Request) error {
	return converse(w, r, func(ctx context.Context, conn *websocket.Conn) error {
		ctx, hangUp := context.WithCancel(ctx)
		defer hangUp()
		t := &terminalLink{
			ctx: ctx, conn: conn,
			undrawn: make(chan struct{}, outputWindow), input: make(chan []byte, inputBacklog), sizes: make(chan api.TerminalSize, 1),
		}
		go func() { t.listen(r.Context()); hangUp() }()
		var size api.TerminalSize
		select {
		case size = <-t.sizes:
		case <-ctx.Done():
			return nil
		}
		var exit *api.Exit
		var err error
		if process := r.URL.Query().Get("process"); process != "" {
			request := api.AttachRequest{Mode: api.Follow, NoWake: true}
			exit, err = c.client.Attach(ctx, r.PathValue("id"), process, request, client.Streams{Stdout: t, Stderr: t})
		} else {
			command := api.Command{Shell: true, Terminal: &api.Terminal{TerminalSize: size}, FallbackEnv: []api.Text{"COLORTERM=truecolor", "LANG=C.UTF-8"}}
			exit, err = c.client.Exec(ctx, r.PathValue("id"), command, client.Streams{Stdin: t, Stdout: t, Resizes: t.sizes})
		}
		if err != nil {
			return err
		}
		return sendJSON(ctx, conn, map[string]any{"exit": exit})
	})
}

// terminalLink is the page's terminal, as a process's input and output.
type terminalLink struct {
	ctx     context.Context
	conn    *websocket.Conn
	undrawn chan struct{}
	input   chan []byte
	unread  []byte
	sizes   chan api.TerminalSize
}

// listen takes the page's messages until it goes. It is the only sender on input and sizes.
func (t *terminalLink) listen(ctx context.Context) {
	for {
		kind, data, err := t.conn.Read(ctx)
		var message terminalMessage
		switch {
		case err != nil:
			return
		case kind == websocket.MessageBinary:
			select {
			case t.input <- data:
			case <-t.ctx.Done():
			}
		case json.Unmarshal(data, &message) != nil:
			return
		case message.Size != nil:
			takeIfAny(t.sizes)
			t.sizes <- *message.Size
		case message.Drawn:
			takeIfAny(t.undrawn)
		}
	}
}

func takeIfAny[T any](from chan T) {
	select {
	case <-from:
	default:
	}
}

func (t *terminalLink) Read(into []byte) (int, error) {
	for len(t.unread) == 0 {
		select {
		case t.unread = <-t.input:
		case <-t.ctx.Done():
			return 0, io.ErrClosedPipe
		}
	}
	n := copy(into, t.unread)
	t.unread = t.unread[n:]
	return n, nil
}

func (t *terminalLink) Write(output []byte) (int, error) {
	select {
	case t.undrawn <- struct{}{}:
		return len(output), t.conn.Write(t.ctx, websocket.MessageBinary, output)
	case <-t.ctx.Done():
		return 0, t.ctx.Err()
	}
}
