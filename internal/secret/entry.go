//go:build linux

package secret

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// entry is one secret in memory.
type entry struct {
	key string
	// record is nil if the file is unreadable. A record never changes once it is here.
	record atomic.Pointer[record]

	fetching sync.Mutex // held while a command or a token server is asked for a value

	mu       sync.Mutex
	requests int64
	fetch    fetchState
	removed  bool
	// leases are the requests that got the value and have not ended.
	leases map[*lease]struct{}
	expiry *time.Timer
}

// lease is a request that must end when its secret is taken away.
type lease struct {
	to  destination
	cut context.CancelCauseFunc
}

func newEntry(key string) *entry { return &entry{key: key, leases: map[*lease]struct{}{}} }

func (e *entry) current() *record { return e.record.Load() }

// adopt makes rec the secret, and cuts the requests that it would not allow.
func (e *entry) adopt(rec *record) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.record.Store(rec)
	for l := range e.leases {
		if !rec.goesTo(l.to) {
			l.cut(errRevoked)
		}
	}
	if e.expiry != nil {
		e.expiry.Stop()
	}
	if !rec.ExpiresAt.IsZero() {
		e.expiry = time.AfterFunc(time.Until(rec.ExpiresAt), func() {
			e.mu.Lock()
			defer e.mu.Unlock()
			if e.current() == rec {
				e.cutAll()
			}
		})
	}
}

var errRevoked = api.Errorf(api.Denied, "the secret that this request used has expired or was taken away")

func (e *entry) cutAll() {
	for l := range e.leases {
		l.cut(errRevoked)
	}
}

// retire ends a removed secret. Its record stays, for replies that are still being scrubbed.
func (e *entry) retire() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.removed = true
	if e.expiry != nil {
		e.expiry.Stop()
	}
	e.cutAll()
}

// state needs e.mu.
func (e *entry) state(now time.Time) api.SecretState {
	switch rec := e.current(); {
	case rec == nil:
		return api.SecretUnreadable
	case !rec.ExpiresAt.IsZero() && !now.Before(rec.ExpiresAt):
		return api.SecretExpired
	case rec.MaxRequests > 0 && e.requests >= rec.MaxRequests:
		return api.SecretUsedUp
	}
	return api.SecretReady
}

// usable says why the secret cannot be used, if it cannot.
func (e *entry) usable(name string, now time.Time) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.refusal(name, now)
}

// refusal needs e.mu.
func (e *entry) refusal(name string, now time.Time) error {
	if e.removed {
		return errRevoked
	}
	const hint = "On the host, set it again with `paddock secret set %s --host HOST`."
	switch e.state(now) {
	case api.SecretUnreadable:
		return api.Errorf(api.Denied, "the secret %s cannot be decrypted", name).WithHint(hint, name)
	case api.SecretExpired:
		return api.Errorf(api.Denied, "the secret %s expired at %s", name, e.current().ExpiresAt.UTC().Format(time.RFC3339)).WithHint(hint, name)
	case api.SecretUsedUp:
		return api.Errorf(api.Denied, "the secret %s has reached its cap of %d requests", name, e.current().MaxRequests).WithHint(hint, name)
	}
	return nil
}

// spend counts one request, and returns the record whose value it may carry.
// The count is on file before the request leaves.
func (s *Store) spend(e *entry, name string, l *lease) (*record, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.refusal(name, s.now()); err != nil {
		return nil, err
	}
	rec := e.current()
	if !rec.goesTo(l.to) {
		return nil, errRevoked
	}
	if err := s.vault.writeCount(e.key, e.requests+1); err != nil && rec.MaxRequests > 0 {
		return nil, api.Errorf(api.Unavailable, "the use of the secret %s cannot be counted", name).
			WithHint("On the host, check that the disk with Paddock's state has room.")
	}
	e.requests++
	e.leases[l] = struct{}{}
	return rec, nil
}

func (e *entry) endLease(l *lease) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.leases, l)
}

func (e *entry) describe(now time.Time) api.Secret {
	e.mu.Lock()
	defer e.mu.Unlock()
	out := api.Secret{Name: e.key, State: e.state(now), Requests: e.requests, Hosts: []string{}, Headers: []string{}}
	if rec := e.current(); rec != nil {
		out.Hosts, out.Headers, out.Query = slices.Clone(rec.Hosts), slices.Clone(rec.headers()), slices.Clone(rec.Query)
		out.Source, out.FromEnv = rec.source(), rec.FromEnv
		out.ExpiresAt, out.MaxRequests, out.UpdatedAt = rec.ExpiresAt, rec.MaxRequests, rec.UpdatedAt
	}
	return out
}
