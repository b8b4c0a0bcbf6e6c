//go:build linux

package envd

import (
	"context"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

const unwatchTimeout = 5 * time.Second

// watchRequest needs no leave to watch a volume: changes made in this sandbox are seen anywhere.
type watchRequest struct {
	Path               string
	Recursive          bool
	IncludeEntry       bool
	AllowNetworkMounts bool
}

type watcherRequest struct{ WatcherID string }

var eventTypes = map[wire.Change]string{
	wire.Created: "EVENT_TYPE_CREATE", wire.Written: "EVENT_TYPE_WRITE", wire.Removed: "EVENT_TYPE_REMOVE",
	wire.Renamed: "EVENT_TYPE_RENAME", wire.Attributed: "EVENT_TYPE_CHMOD",
}

type fileEvent struct {
	Name  string     `json:"name"`
	Type  string     `json:"type,omitempty"`
	Entry *entryInfo `json:"entry,omitempty"`
}

func fileEventOf(event wire.Event) fileEvent {
	out := fileEvent{Name: event.Name, Type: eventTypes[event.Change]}
	if event.Entry != nil {
		out.Entry = new(infoOf(*event.Entry))
	}
	return out
}

func (c *call) watch(request watchRequest, followed bool) (id string, err error) {
	file := c.file(request.Path)
	file.Recursive, file.WithEntries, file.Followed = request.Recursive, request.IncludeEntry, followed
	return ask(c, func(agent *guestclient.Client) (string, error) { return agent.Watch(c.ctx, file) })
}

func (c *call) watchDir(request watchRequest, out *outStream) error {
	id, err := c.watch(request, true)
	if err != nil {
		return err
	}
	defer c.abandon(id)
	err = out.open(object{"start": object{}}, object{"keepalive": object{}})
	for watcher := (wire.Watcher{ID: id}); err == nil; {
		var events []wire.Event
		events, err = c.nextEvents(watcher)
		for i := 0; i < len(events) && err == nil; i++ {
			err = out.send(object{"filesystem": fileEventOf(events[i])})
		}
		watcher.Seen += int64(len(events))
	}
	return err
}

// nextEvents gives none if there was no news for a while, or the connection broke.
func (c *call) nextEvents(watcher wire.Watcher) ([]wire.Event, error) {
	finish, err := askAgain(c, func(agent *guestclient.Client) (guestclient.Pending[[]wire.Event], error) {
		return agent.Events(c.ctx, watcher)
	})
	if err != nil {
		return nil, err
	}
	events, err := finish()
	if api.IsKind(err, api.Unavailable) || err == nil && len(events) == 0 {
		return nil, c.rest()
	}
	return events, err
}

// abandon ends a followed watch. Where it cannot, the agent does so in time.
func (c *call) abandon(id string) {
	ctx, cancel := context.WithTimeout(c.open, unwatchTimeout)
	defer cancel()
	if agent, release, err := c.manager.AwakeAgent(ctx, c.access.ID); err == nil {
		defer release()
		_ = agent.Unwatch(ctx, id)
	}
}

func (c *call) createWatcher(request watchRequest) (object, error) {
	id, err := c.watch(request, false)
	return object{"watcherId": id}, err
}

func (c *call) watcherEvents(request watcherRequest) (object, error) {
	events, err := collect(c, func(agent *guestclient.Client) (guestclient.Pending[[]wire.Event], error) {
		return agent.Events(c.ctx, wire.Watcher{ID: request.WatcherID})
	})
	out := make([]fileEvent, len(events))
	for i, event := range events {
		out[i] = fileEventOf(event)
	}
	return object{"events": out}, err
}

func (c *call) removeWatcher(request watcherRequest) (object, error) {
	return ask(c, func(agent *guestclient.Client) (object, error) {
		return object{}, agent.Unwatch(c.ctx, request.WatcherID)
	})
}
