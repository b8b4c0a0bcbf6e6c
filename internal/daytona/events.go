//go:build linux

package daytona

import (
	"context"
	"net/http"
	"time"

	"github.com/coder/websocket"
)

const eventsPatience = 5 * time.Second

// declineEvents refuses the SDK's socket for events in Socket.IO's own terms, after which it polls.
// A refusal in HTTP's it would retry for minutes, and keep its program from ending.
func declineEvents(w http.ResponseWriter, r *http.Request) {
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return // Accept has answered
	}
	defer func() { _ = socket.CloseNow() }()
	ctx, cancel := context.WithTimeout(r.Context(), eventsPatience)
	defer cancel()
	for _, packet := range []string{
		`0{"sid":"0","upgrades":[],"pingInterval":25000,"pingTimeout":20000,"maxPayload":4096}`,
		`44{"message":"Paddock does not implement events"}`,
	} {
		if socket.Write(ctx, websocket.MessageText, []byte(packet)) != nil {
			return
		}
		// The client answers the first with a request to join, and the second by leaving.
		if _, _, err := socket.Read(ctx); err != nil {
			return
		}
	}
}
