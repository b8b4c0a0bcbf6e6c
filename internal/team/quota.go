package team

import (
	"context"
	"slices"
	"strconv"
	"sync"

	"github.com/paddock-sandbox/paddock/api"
)

// measure is one field of api.Resources.
type measure struct {
	unit, flag string
	of         func(api.Resources) float64
}

const mebibyte = 1 << 20

var measures = []measure{
	{"sandboxes", "sandboxes", func(r api.Resources) float64 { return float64(r.Sandboxes) }},
	{"CPUs", "cpus", func(r api.Resources) float64 { return r.CPUs }},
	{"MiB of memory", "memory", func(r api.Resources) float64 { return float64(r.MemoryBytes) / mebibyte }},
	{"MiB of disk", "disk", func(r api.Resources) float64 { return float64(r.DiskBytes) / mebibyte }},
	{"snapshots", "snapshots", func(r api.Resources) float64 { return float64(r.Snapshots) }},
	{"templates", "templates", func(r api.Resources) float64 { return float64(r.Templates) }},
	{"volumes", "volumes", func(r api.Resources) float64 { return float64(r.Volumes) }},
	{"secrets", "secrets", func(r api.Resources) float64 { return float64(r.Secrets) }},
}

// reservations are the things that a team is making now.
type reservations struct {
	mu      sync.Mutex
	pending map[*api.Resources]struct{}
	settled chan struct{} // closed at the next release
}

// Reserve admits something new under a team's quota, or fails as api.Exhausted.
// Call release once the thing shows in held, or has failed.
//
// held returns what the team has now. It may count things that are still being made:
// when the answer depends on those, Reserve waits for them. So calls at the same
// moment neither pass the quota nor are refused below it.
func (r *Registry) Reserve(ctx context.Context, name string, want api.Resources, held func() api.Resources) (release func(), err error) {
	r.mu.Lock()
	t := r.teams[name]
	r.mu.Unlock()
	if t == nil {
		return nil, noTeam(name)
	}
	for {
		current, err := r.Team(name)
		if err != nil {
			return nil, err
		}
		retry, err := t.reserved.add(current, &want, held)
		if err != nil {
			return nil, err
		}
		if retry == nil {
			return sync.OnceFunc(func() { t.reserved.remove(&want) }), nil
		}
		select {
		case <-retry:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// add reserves want, or refuses it, or returns a channel after which to ask again.
func (s *reservations) add(t api.Team, want *api.Resources, held func() api.Resources) (retry <-chan struct{}, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending == nil {
		s.pending, s.settled = map[*api.Resources]struct{}{}, make(chan struct{})
	}
	var pending []api.Resources
	for other := range s.pending {
		pending = append(pending, *other)
	}
	inDoubt, err := Admit(t, *want, sync.OnceValue(held), pending)
	if inDoubt {
		return s.settled, nil
	}
	if err == nil {
		s.pending[want] = struct{}{}
	}
	return nil, err
}

// Limited reports whether a team has a quota on anything in want.
func Limited(t api.Team, want api.Resources) bool {
	return slices.ContainsFunc(measures, func(m measure) bool { return m.of(t.Quota) != 0 && m.of(want) != 0 })
}

// Admit fails if want does not fit beside what a team has. It reports whether the answer depends on what is pending.
func Admit(t api.Team, want api.Resources, have func() api.Resources, pending []api.Resources) (inDoubt bool, _ error) {
	const rounding = 1e-9 // 0.1 + 0.2 CPUs fit in 0.3
	for _, m := range measures {
		quota, wanted := m.of(t.Quota), m.of(want)
		if quota == 0 || wanted == 0 {
			continue
		}
		total := m.of(have()) + wanted
		if total > quota+rounding {
			return false, api.Errorf(api.Exhausted, "team %s has a quota of %s %s: it holds %s, and this needs %s more",
				t.Name, number(quota), m.unit, number(m.of(have())), number(wanted)).
				WithHint("Remove something, or have the operator run `paddock team set %s --%s ...`.", t.Name, m.flag)
		}
		for _, other := range pending {
			total += m.of(other)
		}
		inDoubt = inDoubt || total > quota+rounding
	}
	return inDoubt, nil
}

func (s *reservations) remove(want *api.Resources) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.pending, want)
	close(s.settled)
	s.settled = make(chan struct{})
}

func number(n float64) string { return strconv.FormatFloat(n, 'f', -1, 32) }
