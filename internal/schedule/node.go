package schedule

import (
	"context"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/store"
)

// Node is what Sandboxes also are in a cluster. All nodes share the store, and each fires for the sandboxes that it owns.
type Node interface {
	Self() string
	// Settled is false for a sandbox that is on its way here or away. Its firings wait.
	Settled(id string) bool
}

// own returns the schedules that are this daemon's to fire.
func (s *Scheduler) own(ctx context.Context) ([]store.Schedule, error) {
	if s.node == nil {
		return s.store.Schedules(ctx)
	}
	rows, err := s.store.SchedulesOn(ctx, s.node.Self())
	return slices.DeleteFunc(rows, func(row store.Schedule) bool { return !s.node.Settled(row.Sandbox) }), err
}

// Release stops waiting for the runs of a sandbox that is leaving. They go on, and its next node collects them.
func (s *Scheduler) Release(sandbox string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, run := range s.active {
		if run.sandbox == sandbox {
			run.abandon()
			delete(s.active, id)
		}
	}
}

// TakeUp looks for the schedules and runs of sandboxes that have come to this node.
func (s *Scheduler) TakeUp(ctx context.Context) error {
	defer s.lookAgain()
	return s.resumeRuns(ctx)
}
