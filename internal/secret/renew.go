//go:build linux

package secret

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	defaultRefresh = 5 * time.Minute
	fetchTimeout   = 30 * time.Second
	// tokenMargin is how long before its expiry a token is replaced.
	tokenMargin = time.Minute
	// A guest can provoke a 401 or a failure at will, so neither leads to a fetch at once.
	rejectionPause = 30 * time.Second
	failurePause   = 10 * time.Second
)

// fetchState is how the fetching of a secret's values has gone since the daemon started.
type fetchState struct {
	at       time.Time // of the latest attempt
	err      error     // of that attempt
	rejected bool      // a host has answered the present value with 401
	unsaved  bool      // the present record could not be written
}

// due reports whether the value should be fetched again, and whether it is of no use until then.
func (f fetchState) due(rec *record, now time.Time) (due, lapsed bool) {
	age := now.Sub(f.at)
	due = f.rejected && age >= rejectionPause
	if rec.OAuth == nil {
		lapsed = f.err != nil || age >= cmp.Or(time.Duration(rec.RefreshMS)*time.Millisecond, defaultRefresh)
	} else if expiry := rec.OAuth.ExpiresAt; !expiry.IsZero() {
		lapsed = !now.Before(expiry)
		// A token that lives for less than the margin is used for half of its life.
		due = due || expiry.Sub(now) < min(tokenMargin, age)
	}
	lapsed = lapsed || rec.Value == "" || rec.fileMoved()
	return (due || lapsed) && (f.err == nil || age >= failurePause), lapsed
}

func (e *entry) fetchState() fetchState {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.fetch
}

// noteRejection hears that a host answered rec's value with 401.
func (e *entry) noteRejection(rec *record) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.current() == rec {
		e.fetch.rejected = true
	}
}

// freshen renews the value of a command or a login if that is due. Callers
// that come meanwhile wait, and share the outcome.
func (s *Store) freshen(e *entry, name string) error {
	if !e.current().renews() {
		return nil
	}
	e.fetching.Lock()
	defer e.fetching.Unlock()
	rec := e.current()
	if !rec.renews() {
		return nil
	}
	state := e.fetchState()
	due, lapsed := state.due(rec, s.now())
	if due {
		state = s.renew(e, rec, name)
	} else if state.unsaved {
		state.unsaved = s.replace(e, rec) != nil
	} else if !lapsed {
		return nil
	}
	e.mu.Lock()
	e.fetch = state
	e.mu.Unlock()
	if lapsed && state.err != nil {
		return api.Errorf(api.Unavailable, "the secret %s could not be renewed: %v", name, state.err).
			WithHint("On the host, log in again or mend the command, and set the secret again.")
	}
	return nil
}

// renew is not tied to a request: were a guest able to cancel it, a rotated
// refresh token could be lost on its way.
func (s *Store) renew(e *entry, rec *record, name string) fetchState {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	next, err := s.fetch(ctx, rec)
	if err != nil {
		slog.Warn("a secret could not be renewed", "name", name, "error", err)
		return fetchState{at: s.now(), err: err}
	}
	if err = s.replace(e, next); err != nil {
		slog.Error("a renewed secret could not be saved, and is kept in memory", "name", name, "error", err)
	}
	return fetchState{at: s.now(), unsaved: err != nil}
}

func (s *Store) fetch(ctx context.Context, rec *record) (*record, error) {
	if rec.OAuth != nil && rec.OAuth.File != nil {
		return s.refreshSharedLogin(ctx, rec)
	}
	if rec.OAuth != nil {
		return s.refreshLogin(ctx, rec)
	}
	value, err := runCommand(ctx, rec.FromCommand)
	if err != nil {
		return nil, err
	}
	return rec.withValue(value, s.now()), nil
}

// replace saves next and puts it to use, unless the secret has been removed.
// It is used even if it cannot be saved, for the old tokens are spent.
func (s *Store) replace(e *entry, next *record) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.find(e.key) != e {
		return nil
	}
	defer e.adopt(next)
	return s.vault.write(e.key, next)
}
