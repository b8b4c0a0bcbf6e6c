//go:build linux

package imagestore

import (
	"maps"
	"path/filepath"
	"slices"
	"time"
)

// MarkPulled notes that a registry has the image under that name, so that it could be fetched again.
func (s *Store) MarkPulled(digest, ref string) error {
	name, err := NormalName(ref)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	rec, known := s.index.Images[digest]
	if !known || slices.Contains(rec.PulledAs, name) {
		return nil
	}
	select {
	case s.Pulled <- struct{}{}: // Evict then waits for mu
	default:
	}
	rec.PulledAs = append(slices.Clone(rec.PulledAs), name)
	return s.change(func(next *index) { next.Images[digest] = rec })
}

// Evict removes pulled images, least recently used first, until they take no more
// than budget. It spares those in use, those used within grace, and those that
// have been given a name of the user's own. Calls take turns.
func (s *Store) Evict(budget int64, grace time.Duration) (evicted []string, stillOver bool, err error) {
	files, err := s.pulledFiles(budget)
	if err != nil || files == nil {
		return nil, false, err
	}
	// Layers never change, and measuring one takes a walk.
	sizes, holders, total := map[string]int64{}, map[string]int{}, int64(0)
	for _, own := range files {
		for _, file := range own {
			if holders[file]++; holders[file] == 1 {
				if sizes[file] = s.measured[file]; sizes[file] == 0 {
					sizes[file] = sizeOf(s.path(file))
				}
				total += sizes[file]
			}
		}
	}
	s.measured = sizes

	s.mu.Lock()
	for _, digest := range s.idle(slices.Collect(maps.Keys(files)), grace) {
		if total <= budget {
			break
		}
		evicted = append(evicted, digest)
		for _, file := range files[digest] {
			if holders[file]--; holders[file] == 0 {
				total -= sizes[file]
			}
		}
	}
	if len(evicted) > 0 {
		err = s.change(func(next *index) {
			maps.DeleteFunc(next.Images, func(digest string, _ record) bool { return slices.Contains(evicted, digest) })
			maps.DeleteFunc(next.Names, func(_, digest string) bool { return slices.Contains(evicted, digest) })
		})
	}
	s.mu.Unlock()
	if err == nil && len(evicted) > 0 {
		_, err = s.collect(false, false)
	}
	return evicted, total > budget, err
}

// pulledFiles lists the files of each image that could be fetched again, or nothing if they are sure to fit.
func (s *Store) pulledFiles(budget int64) (map[string][]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	files, most := map[string][]string{}, int64(0)
	for digest, rec := range s.index.Images {
		if !s.onlyPulled(digest) {
			continue
		}
		img, err := s.load(digest)
		if err != nil {
			return nil, err
		}
		files[digest], most = img.files(), most+rec.SizeBytes
		for _, blob := range img.Manifest.Layers {
			most += blob.Size
		}
	}
	if most <= budget {
		return nil, nil
	}
	return files, nil
}

// onlyPulled needs mu.
func (s *Store) onlyPulled(digest string) bool {
	pulledAs := s.index.Images[digest].PulledAs
	return len(pulledAs) > 0 && !slices.ContainsFunc(s.namesOf(digest), func(name string) bool { return !slices.Contains(pulledAs, name) })
}

// idle returns those of the images that may go now, least recently used first. It needs mu.
func (s *Store) idle(digests []string, grace time.Duration) []string {
	users := s.Users()
	lastUse := func(digest string) time.Time {
		if at, used := s.usedAt[digest]; used {
			return at
		}
		return s.index.Images[digest].AddedAt
	}
	digests = slices.DeleteFunc(digests, func(digest string) bool {
		busy := len(users[digest]) > 0 || s.pins[filepath.Join(blobsDir, hexOf(digest))] > 0
		return busy || !s.onlyPulled(digest) || time.Since(lastUse(digest)) < grace
	})
	slices.SortFunc(digests, func(a, b string) int { return lastUse(a).Compare(lastUse(b)) })
	return digests
}
