//go:build linux

package imagestore

import (
	"slices"

	"github.com/paddock-sandbox/paddock/api"
)

// maxKeys bounds the keys of one image. The oldest go first.
const maxKeys = 8

// Remember makes an image the one that Recall finds by the keys. That does not keep it from Prune.
func (s *Store) Remember(img *Image, keys ...string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.change(func(next *index) {
		for digest, rec := range next.Images {
			rec.Keys = slices.DeleteFunc(slices.Clone(rec.Keys), func(key string) bool { return slices.Contains(keys, key) })
			if digest == img.Digest {
				rec.Keys = append(rec.Keys, keys...)
				rec.Keys = rec.Keys[max(len(rec.Keys)-maxKeys, 0):]
			}
			next.Images[digest] = rec
		}
	})
}

// Recall returns an image that was remembered by one of the keys, for the caller to release, or nil.
func (s *Store) Recall(keys ...string) (*Image, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range keys {
		for digest, rec := range s.index.Images {
			if slices.Contains(rec.Keys, key) {
				return s.hold(digest)
			}
		}
	}
	return nil, nil
}

// onlyCached reports whether an image is no more than a step of some build. The caller holds mu.
func (s *Store) onlyCached(described api.Image) bool {
	return s.index.Images[described.Digest].Step && len(described.Names)+len(described.UsedBy) == 0
}
