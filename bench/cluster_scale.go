//go:build linux

package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/cluster"
	"github.com/paddock-sandbox/paddock/internal/pgtest"
	"github.com/paddock-sandbox/paddock/internal/store"
)

const (
	// rowBytes is about what a real sandbox's sealed description takes.
	rowBytes = 1600
	pageSize = 100
	// flatRatio is how much slower a hundred times as much may be.
	flatRatio = 1.5

	// All records are one team's. The oldest pageSize have the rare mark, and one in five is paused.
	fillRecords = `
		INSERT INTO sandboxes (id, node, state, created_at, details, team, phase)
		SELECT 's' || i, 'n' || i %% %[2]d, 'running', i, '"' || repeat('x', %[3]d) || '"', 'team', CASE WHEN i %% 5 = 0 THEN 'paused' ELSE 'running' END
		FROM generate_series(1, %[1]d) AS i;
		INSERT INTO sandbox_marks (mark, created_at, sandbox_id)
		SELECT 'template', created_at, id FROM sandboxes UNION ALL SELECT 'rare', created_at, id FROM sandboxes WHERE created_at <= %[4]d;
		ANALYZE`
)

func init() { register("cluster-scale", measureClusterScale) }

// simulated is a real database and the real code of placement and lists. Its nodes and sandboxes are only rows.
type simulated struct {
	*lab
	store   *store.Store
	view    *cluster.View
	records int
}

func measureClusterScale(l *lab) ([]result, error) {
	postgres, err := l.newPostgres()
	if err != nil {
		return nil, err
	}
	small, smallErr := l.simulate(postgres, 1000, 10)
	large, largeErr := l.simulate(postgres, 100_000, 1000)
	if err := errors.Join(smallErr, largeErr); err != nil {
		return nil, err
	}
	var results []result
	for _, measure := range []struct {
		name string
		goal float64
		work func(*simulated) error
	}{
		{"place and record a sandbox", flatRatio, (*simulated).place},
		{"find the owners of 10", flatRatio, (*simulated).findOwners},
		{"list a page", flatRatio, listing(store.Listing{})},
		{"list a page of the paused", flatRatio, listing(store.Listing{Phase: "paused"})},
		{"list a page by metadata", flatRatio, listing(store.Listing{Marks: []string{"rare", "template"}})},
		{"a replica's refresh, once a second", 0, (*simulated).refresh},
	} {
		r := result{name: "simulated, 100,000 records on 1,000 nodes: " + measure.name, unit: "ms", peerName: "1,000 on 10", maxRatio: measure.goal}
		err = errors.Join(err, repeat(10*l.rounds,
			func() error { return r.ours.timed(func() error { return measure.work(large) }) },
			func() error { return r.peer.timed(func() error { return measure.work(small) }) },
		))
		results = append(results, r)
	}
	return whole(err, results...)
}

func (l *lab) simulate(postgres *pgtest.Server, records, nodes int) (*simulated, error) {
	database, err := postgres.NewDatabase()
	if err != nil {
		return nil, err
	}
	s := &simulated{lab: l, records: records}
	if s.store, err = store.OpenPostgres(l.ctx, postgres.URL(database)); err != nil {
		return nil, err
	}
	l.undo = append(l.undo, s.store.Close)
	for i := range nodes {
		load := api.MemberLoad{MemoryBytes: 256 << 30, FreeBytes: rand.Int64N(256 << 30), Templates: []string{"/base", fmt.Sprint("team/t", i%7)}}
		err = errors.Join(err, s.store.Join(l.ctx, api.Member{ID: fmt.Sprint("n", i), Role: api.RoleNode, State: api.MemberReady, Load: load}, time.Hour))
	}
	return s, errors.Join(err, postgres.Exec(database, fmt.Sprintf(fillRecords, records, nodes, rowBytes, pageSize)), s.refresh())
}

func (s *simulated) refresh() error {
	members, err := s.store.Members(s.ctx, true)
	s.view = cluster.NewView(members)
	return err
}

func (s *simulated) place() error {
	row := store.Placement{ID: fmt.Sprint("new", rand.Int64()), Team: "team", State: api.Running, CreatedAt: time.Now(), Details: []byte(`"` + strings.Repeat("x", rowBytes) + `"`)}
	_, err := s.store.Report(s.ctx, s.view.Place("team/t3").ID, []store.Report{{Placement: row, Phase: "running", Marks: []string{"template"}}})
	return err
}

func (s *simulated) findOwners() error {
	for range 10 {
		if row, err := s.store.Placement(s.ctx, fmt.Sprint("s", 1+rand.IntN(s.records))); row == nil || s.view.Node(row.Node) == nil {
			return errors.Join(err, errors.New("a sandbox has no owner"))
		}
	}
	return nil
}

func listing(l store.Listing) func(*simulated) error {
	l.Team, l.Limit = "team", pageSize
	return func(s *simulated) error {
		page, err := s.store.List(s.ctx, l)
		if err == nil && len(page) != pageSize {
			err = fmt.Errorf("a page has %d sandboxes", len(page))
		}
		return err
	}
}
