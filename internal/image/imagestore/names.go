//go:build linux

package imagestore

import "maps"

// Names returns every name, in its normal form, with its digest.
func (s *Store) Names() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.index.Names)
}

// Untag takes a name away, even from an image that is in use. A prune frees that later.
func (s *Store) Untag(name string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.change(func(next *index) { delete(next.Names, name) })
}
