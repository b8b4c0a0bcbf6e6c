//go:build linux

package e2b

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// making is a built-in image on its way.
type making struct {
	began time.Time
	step  atomic.Value // a string
	done  chan struct{}
	err   error
}

// Prepare begins to make those of the built-in images that are missing.
func (s *Server) Prepare(names []string) {
	for _, name := range names {
		if !s.Sandboxes.Images.Has(name) && (s.Cluster == nil || !s.Cluster.HasImage(name)) {
			s.beginMaking(name)
		}
	}
}

// beginMaking goes on when its caller leaves, for it may take longer than an SDK waits.
func (s *Server) beginMaking(name string) *making {
	m := &making{began: time.Now(), done: make(chan struct{})}
	m.step.Store("Starting")
	if other, begun := s.making.LoadOrStore(name, m); begun {
		return other.(*making)
	}
	go func() {
		defer close(m.done)
		defer s.making.Delete(name)
		img, err := s.Sandboxes.PullImage(s.alive, api.PullRequest{Ref: name, IfMissing: true}, func(p api.ImageProgress) {
			if m.step.Swap(p.Step) != p.Step {
				slog.Info("making a template, which takes some minutes", "template", name, "step", p.Step)
			}
		})
		if m.err = err; err == nil {
			img.Release()
			slog.Info("the template is ready", "template", name, "took", time.Since(m.began).Round(time.Second))
		} else if s.alive.Err() == nil {
			slog.Error("the template could not be made", "template", name, "error", err)
		}
	}()
	return m
}

func (s *Server) awaitBuiltIn(ctx context.Context, name string) error {
	m := s.beginMaking(name)
	select {
	case <-m.done:
		return m.err
	case <-ctx.Done():
		return api.Errorf(api.Unavailable, "template %s is being made, which happens once and takes some minutes; after %s the step is %q",
			name, time.Since(m.began).Round(time.Second), m.step.Load()).
			WithHint("It goes on, so try again later. On the server, `paddock image pull %[1]s` waits for it, and `paddock serve --prepare %[1]s` begins it at the start.", name)
	}
}
