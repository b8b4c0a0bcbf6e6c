package meter

import (
	"context"
	"time"
)

const (
	// diskEvery is the least time between two walks of one sandbox's files, unless a report asks.
	diskEvery = 30 * time.Second
	// diskRest is how many times as long as a walk took must pass before the next, so that walks cost little.
	diskRest = 50
	// diskPatience is how long a report waits for fresh sizes.
	diskPatience = time.Second
)

// diskUse is the size of a sandbox's files when they were last walked.
type diskUse struct {
	bytes int64
	at    time.Time
	took  time.Duration
	// stale is set if they may have changed since.
	stale bool
}

// measureDisk walks the files, if they may have changed and the last walk is older than age. It returns how long that took.
func (a *account) measureDisk(now time.Time, age time.Duration) time.Duration {
	a.mu.Lock()
	measure, last := a.status.Disk, a.disk
	if a.ended || !last.stale && !running(a.status) || age > 0 && now.Sub(last.at) < max(age, diskRest*last.took) {
		a.mu.Unlock()
		return 0
	}
	a.disk.stale, a.disk.at = false, now
	a.mu.Unlock()
	began := time.Now()
	bytes := measure()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.disk.bytes, a.disk.took = bytes, time.Since(began)
	return a.disk.took
}

func (m *Meter) watchDisks(ctx context.Context) {
	for rest := sampleEvery; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(rest):
		}
		var took time.Duration
		for _, a := range m.allAccounts() {
			if ctx.Err() == nil {
				took += a.measureDisk(m.now(), diskEvery)
			}
		}
		rest = max(sampleEvery, diskRest*took)
	}
}

// freshenDisks measures what it can without keeping its caller waiting.
func (m *Meter) freshenDisks(wanted func(Status) bool) {
	ctx, done := context.WithTimeout(context.Background(), diskPatience)
	go func() {
		defer done()
		for _, a := range m.allAccounts() {
			a.mu.Lock()
			status := a.status
			a.mu.Unlock()
			if ctx.Err() == nil && wanted(status) {
				a.measureDisk(m.now(), time.Nanosecond)
			}
		}
	}()
	<-ctx.Done()
}
