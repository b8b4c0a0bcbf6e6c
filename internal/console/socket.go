package console

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/coder/websocket"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	socketProtocol = "paddock-console"
	// maxMessageBytes bounds what the page sends at once. It cuts a long paste up.
	maxMessageBytes = 1 << 20
)

// converse serves a WebSocket. A browser hides the reply to a failed handshake
// from the page, so a failure goes as a last message.
func converse(w http.ResponseWriter, r *http.Request, talk func(context.Context, *websocket.Conn) error) error {
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{socketProtocol}})
	if err != nil {
		return nil // Accept has replied
	}
	defer func() { _ = conn.CloseNow() }()
	conn.SetReadLimit(maxMessageBytes)
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	if err := talk(ctx, conn); err != nil {
		_ = sendJSON(ctx, conn, map[string]any{"error": api.AsError(err)}) // the page may have gone
	}
	if ctx.Err() == nil {
		_ = conn.Close(websocket.StatusNormalClosure, "")
	}
	return nil
}

func sendJSON(ctx context.Context, conn *websocket.Conn, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return conn.Write(ctx, websocket.MessageText, data)
}
