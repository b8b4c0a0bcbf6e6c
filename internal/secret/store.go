//go:build linux

// Package secret keeps the keys that a sandbox may use and cannot read.
//
// The lifecycle passes a sandbox's grants through Store.Grant once, keeps what
// comes back, and takes Environment and Store.Hosts from that. The gateway inspects
// what Store.Covers, sends each request on verified HTTPS through Store.RoundTrip,
// and asks again whenever Store.Watch reports a change.
//
// Locks are taken in this order: an entry's fetching, Store.writing, Store.mu, the entry's mu.
package secret

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// Store holds the secrets of one installation. It is safe for concurrent use.
type Store struct {
	// Upstream carries OAuth refreshes. Set it, before the first request, to a
	// transport that checks addresses as the gateway does. Without it they fail.
	Upstream http.RoundTripper

	vault *vault
	now   func() time.Time
	// change is nil on one host.
	change Change

	writing sync.Mutex // held across a change of the files

	mu       sync.Mutex
	entries  map[string]*entry // by name, or by the id of an inline secret
	watchers []func()
}

// Open loads the secrets in dir. One that cannot be read is listed as such,
// and does not keep the daemon from starting.
func Open(dir string) (*Store, error) {
	s := &Store{vault: &vault{dir: dir}, now: time.Now, entries: map[string]*entry{}}
	keys, err := s.vault.list()
	for _, key := range keys {
		e := newEntry(key)
		if rec, err := s.vault.read(key); err == nil {
			e.adopt(rec)
			e.requests = s.vault.readCount(key, rec.MaxRequests)
		}
		s.entries[key] = e
	}
	return s, err
}

// Watch has changed called after each Set and Remove, before they return.
func (s *Store) Watch(changed func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchers = append(s.watchers, changed)
}

func (s *Store) notify() {
	s.mu.Lock()
	watchers := s.watchers
	s.mu.Unlock()
	for _, changed := range watchers {
		changed()
	}
}

func (s *Store) find(key string) *entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.entries[key]
}

func (s *Store) all() []*entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	entries := make([]*entry, 0, len(s.entries))
	for _, e := range s.entries {
		entries = append(entries, e)
	}
	return entries
}

func notFound(name string) error {
	return api.Errorf(api.NotFound, "there is no secret %s", name).
		WithHint("See `paddock secret ls`, or store it with `paddock secret set %s --host HOST`.", name)
}

// List describes the named secrets.
func (s *Store) List() []api.Secret {
	secrets := []api.Secret{}
	for _, e := range s.all() {
		if !isInline(e.key) && !isTeams(e.key) {
			secrets = append(secrets, e.describe(s.now()))
		}
	}
	slices.SortFunc(secrets, func(a, b api.Secret) int { return strings.Compare(a.Name, b.Name) })
	return secrets
}

// Set stores a secret or replaces it, and starts its count again.
func (s *Store) Set(ctx context.Context, name string, spec api.SecretSpec) (api.Secret, error) {
	if err := checkName(name); err != nil {
		return api.Secret{}, err
	}
	if s.change != nil {
		return s.setShared(ctx, name, spec)
	}
	e, err := s.put(ctx, name, spec)
	if e != nil {
		s.notify()
	}
	if err != nil {
		return api.Secret{}, err
	}
	return e.describe(s.now()), nil
}

// put returns the entry if it has changed, even with an error.
func (s *Store) put(ctx context.Context, key string, spec api.SecretSpec) (*entry, error) {
	var old *record
	if e := s.find(key); e != nil {
		// A refresh under way may be about to replace the tokens that are to be kept.
		e.fetching.Lock()
		defer e.fetching.Unlock()
		old = e.current()
	}
	rec, err := newRecord(spec, old, s.now())
	if err == nil && rec.FromCommand != "" {
		rec.Value, err = runCommand(ctx, rec.FromCommand)
	}
	if err != nil {
		return nil, err
	}
	rec.remember(old)

	s.writing.Lock()
	defer s.writing.Unlock()
	if err := s.vault.write(key, rec); err != nil {
		return nil, err
	}
	e := s.findOrAdd(key)
	e.adopt(rec)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.requests, e.fetch = 0, fetchState{}
	if rec.FromCommand != "" {
		e.fetch.at = s.now()
	}
	return e, s.vault.resetCount(key)
}

func (s *Store) findOrAdd(key string) *entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries[key] == nil {
		s.entries[key] = newEntry(key)
	}
	return s.entries[key]
}

// Rotate replaces a value that was given directly, and keeps all else.
func (s *Store) Rotate(name, value string) (api.Secret, error) {
	if err := errors.Join(checkName(name), checkValue(value)); err != nil {
		return api.Secret{}, err
	}
	if s.change != nil {
		return s.rotateShared(name, value)
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	e := s.find(name)
	if e == nil || e.current() == nil {
		return api.Secret{}, notFound(name)
	}
	old := e.current()
	if old.renews() {
		return api.Secret{}, api.Errorf(api.Conflict, "the secret %s gets its own values", name).
			WithHint("Replace it with `paddock secret set %s`.", name)
	}
	if old.Value != value {
		next := old.withValue(value, s.now())
		if err := s.vault.write(name, next); err != nil {
			return api.Secret{}, err
		}
		e.adopt(next)
	}
	return e.describe(s.now()), nil
}

// Remove deletes a secret, and cuts the requests that are using it.
func (s *Store) Remove(name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	if s.change != nil {
		return s.removeShared(name)
	}
	if err := s.delete(name); err != nil {
		return err
	}
	s.notify()
	return nil
}

func (s *Store) delete(key string) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	e := s.find(key)
	if e == nil {
		return api.Errorf(api.NotFound, "there is no secret %s", key).WithHint("List them with `paddock secret ls`.")
	}
	if err := s.vault.remove(key); err != nil {
		return err
	}
	s.mu.Lock()
	delete(s.entries, key)
	s.mu.Unlock()
	e.retire()
	return nil
}
