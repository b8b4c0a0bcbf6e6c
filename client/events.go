package client

import (
	"context"
	"encoding/json"
	"io"

	"github.com/paddock-sandbox/paddock/api"
)

// followEvents posts a request for long work, whose reply is a series of events. The first
// in which outcome finds a result or an error ends it. Those before go to observe, which may be nil.
func followEvents[Event, Result any](ctx context.Context, c *Client, path string, request any,
	outcome func(Event) (*Result, *api.Error), observe func(Event),
) (*Result, error) {
	events, err := c.postForStream(ctx, path, request)
	if err != nil {
		return nil, err
	}
	defer events.Close()
	for decoder := json.NewDecoder(events); ; {
		var event Event
		if err := decoder.Decode(&event); err != nil {
			return nil, c.transportError(ctx, err)
		}
		switch result, failure := outcome(event); {
		case failure != nil:
			return nil, failure
		case result != nil:
			_, _ = io.Copy(io.Discard, events) // the reply ends once the daemon has cleared up
			return result, nil
		case observe != nil:
			observe(event)
		}
	}
}
