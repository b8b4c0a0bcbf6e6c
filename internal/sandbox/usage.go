//go:build linux

package sandbox

import (
	"context"
	"time"

	"github.com/paddock-sandbox/paddock/internal/disk"
)

// usagePatience keeps a measurement from holding up, or waiting out, a change of state.
const usagePatience = time.Second

// Usage is what a guest has used.
type Usage struct {
	MemoryBytes int64
	CPUTime     time.Duration
}

// Usage measures a sandbox that is computing, and reports false for any other. It wakes nothing.
func (m *Manager) Usage(ctx context.Context, ref string) (usage Usage, ok bool) {
	ctx, cancel := context.WithTimeout(ctx, usagePatience)
	defer cancel()
	b, err := m.find(ref)
	if err != nil || b.currentRun() == nil || b.acquire(ctx, b.op) != nil {
		return usage, false
	}
	defer b.op.unlock()
	r := b.currentRun()
	if r == nil || r.frozen.Load() {
		return usage, false
	}
	if usage.MemoryBytes, err = r.guest.MemoryUsed(); err == nil {
		usage.CPUTime, err = r.guest.CPUTime(ctx)
	}
	return usage, err == nil
}

// DiskUsed walks what a sandbox has written, and what it has from the sandboxes that it is a copy of.
func (m *Manager) DiskUsed(ref string) (bytes int64) {
	if b, err := m.find(ref); err == nil {
		rec := b.snapshot()
		for _, dir := range m.layerDirs(b, rec) {
			bytes = min(bytes+disk.Measure(dir), rec.Limits.DiskBytes)
		}
	}
	return bytes
}
