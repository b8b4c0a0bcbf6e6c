package patch

import (
	"cmp"
	"context"
	"hash/maphash"
	"path"
	"slices"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/content"
	"github.com/paddock-sandbox/paddock/internal/linediff"
)

const (
	minSimilarity = 50
	// Files that were renamed and edited are looked for within these bounds.
	maxSimilarPairs = 40_000
	maxSimilarBytes = 8 << 20
)

// FindRenames joins each deleted file with an added one that is the same, or
// at least half the same. The result is sorted by path.
func FindRenames(ctx context.Context, changes []api.Change, store content.Store) ([]api.Change, error) {
	changes = slices.Clone(changes)
	pairIdentical(changes)
	if err := pairSimilar(ctx, changes, store); err != nil {
		return nil, err
	}
	changes = slices.DeleteFunc(changes, func(c api.Change) bool { return c.Status == "" })
	slices.SortFunc(changes, func(a, b api.Change) int { return cmp.Compare(a.Path, b.Path) })
	return changes, nil
}

// join turns added into a rename, and blanks deleted.
func join(deleted, added *api.Change, similarity int) {
	added.Status, added.OldPath, added.Old, added.Similarity = api.Renamed, deleted.Path, deleted.Old, similarity
	*deleted = api.Change{}
}

// pairIdentical first pairs files that kept their name, as in a moved folder.
func pairIdentical(changes []api.Change) {
	type key struct {
		digest, name string
		link         bool
	}
	for _, byName := range []bool{true, false} {
		keyOf := func(file api.Text, version *api.FileVersion) key {
			k := key{digest: version.SHA256, link: version.IsLink()}
			if byName {
				k.name = path.Base(string(file))
			}
			return k
		}
		deleted := map[key][]int{}
		for i, change := range changes {
			// All empty files are alike, so their likeness means nothing.
			if change.Status == api.Deleted && change.Old.Size > 0 {
				k := keyOf(change.Path, change.Old)
				deleted[k] = append(deleted[k], i)
			}
		}
		for i, change := range changes {
			if change.Status != api.Added {
				continue
			}
			if k := keyOf(change.Path, change.New); len(deleted[k]) > 0 {
				join(&changes[deleted[k][0]], &changes[i], 100)
				deleted[k] = deleted[k][1:]
			}
		}
	}
}

// sketch is a text's lines, as hashes in order, for comparing with other texts.
type sketch struct {
	change *api.Change
	size   int64
	lines  []lineHash
}

type lineHash struct {
	hash uint64
	size int64
}

func pairSimilar(ctx context.Context, changes []api.Change, store content.Store) error {
	count := map[api.ChangeStatus]int{}
	for _, change := range changes {
		count[change.Status]++
	}
	if pairs := count[api.Added] * count[api.Deleted]; pairs == 0 || pairs > maxSimilarPairs {
		return nil
	}
	seed := maphash.MakeSeed()
	deleted, err := sketches(changes, api.Deleted, store, seed)
	if err != nil {
		return err
	}
	added, err := sketches(changes, api.Added, store, seed)
	if err != nil {
		return err
	}
	type match struct {
		from, to *api.Change
		score    int
	}
	var matches []match
	for _, from := range deleted {
		if err := ctx.Err(); err != nil {
			return err
		}
		for _, to := range added {
			if score := similarity(from, to); score >= minSimilarity {
				matches = append(matches, match{from.change, to.change, score})
			}
		}
	}
	slices.SortStableFunc(matches, func(a, b match) int { return b.score - a.score })
	for _, m := range matches {
		if m.from.Status == api.Deleted && m.to.Status == api.Added {
			join(m.from, m.to, m.score)
		}
	}
	return nil
}

func sketches(changes []api.Change, status api.ChangeStatus, store content.Store, seed maphash.Seed) ([]sketch, error) {
	var all []sketch
	budget := int64(maxSimilarBytes)
	for i, change := range changes {
		version := cmp.Or(change.New, change.Old)
		if change.Status != status || version.IsLink() || version.Size == 0 || version.Size > budget {
			continue
		}
		budget -= version.Size
		text, isText, err := content.Text(store, version)
		if err != nil {
			return nil, err
		}
		if !isText {
			continue
		}
		s := sketch{change: &changes[i], size: version.Size}
		for _, line := range linediff.Split(text) {
			s.lines = append(s.lines, lineHash{maphash.String(seed, line), int64(len(line))})
		}
		slices.SortFunc(s.lines, func(a, b lineHash) int { return cmp.Compare(a.hash, b.hash) })
		all = append(all, s)
	}
	return all, nil
}

// similarity is the share of the larger text that is in lines which both have.
func similarity(a, b sketch) int {
	larger := max(a.size, b.size)
	if min(a.size, b.size)*100 < larger*minSimilarity {
		return 0
	}
	var shared int64
	for x, y := a.lines, b.lines; len(x) > 0 && len(y) > 0; {
		switch {
		case x[0].hash < y[0].hash:
			x = x[1:]
		case x[0].hash > y[0].hash:
			y = y[1:]
		default:
			shared += x[0].size
			x, y = x[1:], y[1:]
		}
	}
	return min(99, int(shared*100/larger))
}
