//go:build linux

package sandbox

import (
	"log/slog"
	"time"

	"github.com/paddock-sandbox/paddock/internal/config"
)

// evictionGrace keeps an image from its pull, or its look-up, until the sandbox is seen to use it.
const evictionGrace = 3 * time.Second

// keepImageBudget looks at the start and after each pull, and goes on looking while images in use keep it over.
func (m *Manager) keepImageBudget() {
	budget := m.Settings.Bytes(config.ImageBudget)
	for wait := evictionGrace; budget > 0; wait = min(wait+wait/2, time.Minute) {
		evicted, stillOver, err := m.Images.Evict(budget, evictionGrace)
		if err != nil {
			slog.Error("evicting images", "error", err)
		} else if len(evicted) > 0 {
			slog.Info("evicted images, to keep image-budget", "digests", evicted)
			m.SweepTemplates(m.open)
		}
		var again <-chan time.Time
		if stillOver {
			again = time.After(wait)
		}
		select {
		case <-m.open.Done():
			return
		case <-again:
		case <-m.Images.Pulled:
			wait = evictionGrace
		}
	}
}
