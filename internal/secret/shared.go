//go:build linux

package secret

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"

	"github.com/paddock-sandbox/paddock/api"
)

// Change replaces the cluster's copy of a named secret, which is nil if there is none. It returns once Follow knows.
type Change func(ctx context.Context, name string, edit func(old []byte) ([]byte, error)) error

// Join has named secrets changed in a cluster. They come back through Follow.
func (s *Store) Join(change Change) { s.change = change }

func (s *Store) changeShared(ctx context.Context, name string, edit func(old *record) (*record, error)) (api.Secret, error) {
	err := s.change(ctx, name, func(data []byte) ([]byte, error) {
		old, err := decodeShared(data)
		if err != nil {
			return nil, err
		}
		next, err := edit(old)
		if next == nil || err != nil {
			return nil, err
		}
		return json.Marshal(next)
	})
	if e := s.find(name); e != nil && err == nil {
		return e.describe(s.now()), nil
	}
	return api.Secret{}, err
}

func decodeShared(data []byte) (*record, error) {
	if data == nil {
		return nil, nil
	}
	rec := &record{}
	if err := json.Unmarshal(data, rec); err != nil {
		return nil, err
	}
	return rec, rec.parseHosts()
}

// setShared refuses what each node would count or renew by itself.
func (s *Store) setShared(ctx context.Context, name string, spec api.SecretSpec) (api.Secret, error) {
	if spec.FromCommand != "" || spec.OAuth != nil || spec.MaxRequests > 0 {
		return api.Secret{}, api.Errorf(api.Unsupported, "a cluster's secret cannot come from a command or a login, or have a cap on its requests").
			WithHint("Give its value, and set it again when that changes.")
	}
	return s.changeShared(ctx, name, func(old *record) (*record, error) {
		rec, err := newRecord(spec, old, s.now())
		if err == nil {
			rec.remember(old)
		}
		return rec, err
	})
}

func (s *Store) rotateShared(name, value string) (api.Secret, error) {
	return s.changeShared(context.Background(), name, func(old *record) (*record, error) {
		if old == nil {
			return nil, notFound(name)
		} else if old.Value == value {
			return old, nil
		}
		return old.withValue(value, s.now()), nil
	})
}

func (s *Store) removeShared(name string) error {
	_, err := s.changeShared(context.Background(), name, func(old *record) (*record, error) {
		if old == nil {
			return nil, notFound(name)
		}
		return nil, nil
	})
	return err
}

// Follow makes a named secret what the cluster has.
func (s *Store) Follow(_ context.Context, name string, data []byte) error {
	rec, err := decodeShared(data)
	if err := errors.Join(err, checkName(name)); err != nil {
		return err
	}
	if rec != nil {
		err = s.keepShared(name, rec, data)
	} else if err = s.delete(name); api.IsKind(err, api.NotFound) {
		return nil
	}
	s.notify()
	return err
}

func (s *Store) keepShared(name string, rec *record, data []byte) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if e := s.find(name); e != nil {
		if had, _ := json.Marshal(e.current()); bytes.Equal(had, data) {
			return nil
		}
	}
	if err := s.vault.write(name, rec); err != nil {
		return err
	}
	s.findOrAdd(name).adopt(rec)
	return nil
}
