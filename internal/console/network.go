package console

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	// shownEvents is how much of a log's end the page keeps.
	shownEvents = 300
	newsEvery   = 200 * time.Millisecond
)

// netNews is a message about a sandbox's network. Blocked, if it is there, replaces the last.
type netNews struct {
	Events  []api.NetEvent   `json:"events,omitempty"`
	Blocked []api.NetBlocked `json:"blocked,omitzero"`
}

// netTail gathers a log between messages, and forgets what the page would not show.
type netTail struct {
	mu      sync.Mutex
	events  []api.NetEvent
	refused bool
}

func (t *netTail) add(event api.NetEvent) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.events = append(t.events, event); len(t.events) > shownEvents {
		t.events = t.events[1:]
	}
	t.refused = t.refused || event.Verdict != api.NetAllow
	return nil
}

func (t *netTail) take() (events []api.NetEvent, refused bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	events, refused, t.events, t.refused = t.events, t.refused, nil, false
	return events, refused
}

func (c *console) watchNetwork(w http.ResponseWriter, r *http.Request) error {
	return converse(w, r, func(ctx context.Context, conn *websocket.Conn) error {
		ctx, id, tail, ended := conn.CloseRead(ctx), r.PathValue("id"), &netTail{refused: true}, make(chan error, 1)
		go func() { ended <- c.client.NetLog(ctx, id, api.NetLogQuery{Follow: true}, tail.add) }()
		for wait := newsEvery / 4; ; {
			select {
			case err := <-ended:
				return err
			case <-time.After(wait):
			}
			began := time.Now()
			if err := c.sendNews(ctx, conn, id, tail); err != nil {
				return err
			}
			// A summary reads the whole log, and a guest can be refused without end.
			wait = max(newsEvery, 10*time.Since(began))
		}
	})
}

func (c *console) sendNews(ctx context.Context, conn *websocket.Conn, id string, tail *netTail) error {
	events, refused := tail.take()
	news := netNews{Events: events}
	if refused {
		summary, err := c.client.NetSummary(ctx, id, api.NetLogQuery{Verdict: api.NetDeny})
		if err != nil {
			return err
		}
		news.Blocked = summary.Blocked
		slices.Reverse(news.Blocked)
	} else if len(events) == 0 {
		return nil
	}
	return sendJSON(ctx, conn, news)
}

// ruleChange is the part of api.NetworkChange that the page may ask for.
type ruleChange struct {
	Allow       []string `json:"allow"`
	Deny        []string `json:"deny"`
	RemoveAllow []string `json:"remove_allow"`
	RemoveDeny  []string `json:"remove_deny"`
}

func (c *console) changeRules(ctx context.Context, id string, change ruleChange) (*api.Sandbox, error) {
	return c.client.ChangeNetwork(ctx, id, api.NetworkChange{Allow: change.Allow, Deny: change.Deny, RemoveAllow: change.RemoveAllow, RemoveDeny: change.RemoveDeny})
}
