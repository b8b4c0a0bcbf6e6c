//go:build linux

package guest

import (
	"crypto/rand"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

const (
	maxWatchers = 128
	// newsPatience is how long a follower waits for an event before it must ask again.
	newsPatience = 20 * time.Second
	// followerGrace is how long a followed watch lasts unread.
	followerGrace = 3 * newsPatience
)

// watchers is the table of watches. They outlive connections, and so a pause.
type watchers struct {
	mu   sync.Mutex
	byID map[string]*watcher
}

func (t *watchers) add(c *fileCall) error {
	if err := c.wantFolder(); err != nil {
		return err
	}
	w, err := newWatcher(c)
	if err != nil {
		return err
	}
	id := rand.Text()
	if c.Followed {
		w.expiry = time.AfterFunc(followerGrace, func() { t.remove(id) })
	}
	if !t.insert(id, w) {
		w.close()
		return api.Errorf(api.Exhausted, "a sandbox may have %d watches at most; stop some", maxWatchers)
	}
	go w.run()
	return c.conn.SendJSON(wire.TypeReply, id)
}

func (t *watchers) insert(id string, w *watcher) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.byID) >= maxWatchers {
		return false
	}
	if t.byID == nil {
		t.byID = map[string]*watcher{}
	}
	t.byID[id] = w
	return true
}

func (t *watchers) remove(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if w := t.byID[id]; w != nil {
		w.close()
		delete(t.byID, id)
	}
}

func (t *watchers) dispatch(conn *wire.Conn, op wire.Op, request wire.Watcher) error {
	t.mu.Lock()
	w := t.byID[request.ID]
	t.mu.Unlock()
	switch {
	case w == nil:
		return api.Errorf(api.NotFound, "there is no watcher %q", request.ID)
	case op == wire.OpUnwatch:
		t.remove(request.ID)
		return conn.SendJSON(wire.TypeReply, nil)
	case op != wire.OpEvents:
		return tooOld()
	}
	return sendSequence(conn, func(send func(any) error) error {
		events, err := w.take(request.Seen)
		for i := 0; i < len(events) && err == nil; i++ {
			err = send(events[i])
		}
		return err
	})
}
