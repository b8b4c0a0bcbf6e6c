//go:build linux

package build

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	// maxLogBytes bounds a job's log. Its oldest events go first.
	maxLogBytes = 8 << 20
	eventCost   = 256
)

// Job is a build that has been started. It is safe for concurrent use.
type Job struct {
	// Cancel stops the build, which then ends with an error.
	Cancel context.CancelFunc

	mu      sync.Mutex
	events  []api.BuildEvent
	dropped int // the offset of events[0]
	bytes   int
	ended   bool
	more    chan struct{}
}

// Page is a part of a job's log.
type Page struct {
	Events []api.BuildEvent
	// Next is the offset to ask for next.
	Next int
	// Ended says that the log is complete. Its last event has the image or the error.
	Ended bool
	// More is closed once there are further events.
	More <-chan struct{}
}

func newJob(cancel context.CancelFunc) *Job { return &Job{Cancel: cancel, more: make(chan struct{})} }

// Log returns the events from an offset on, without waiting.
func (j *Job) Log(offset int) Page {
	j.mu.Lock()
	defer j.mu.Unlock()
	events := slices.Clone(j.events[min(max(offset-j.dropped, 0), len(j.events)):])
	if lost := j.dropped - max(offset, 0); lost > 0 {
		events = slices.Insert(events, 0, api.BuildEvent{Time: events[0].Time, Notice: fmt.Sprintf("%d entries of the log were dropped", lost)})
	}
	return Page{Events: events, Next: j.dropped + len(j.events), Ended: j.ended, More: j.more}
}

// Result returns the outcome. Both are nil while the build goes on.
func (j *Job) Result() (*api.Image, *api.Error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.ended {
		return nil, nil
	}
	last := j.events[len(j.events)-1]
	return last.Image, last.Error
}

func (j *Job) add(event api.BuildEvent) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.ended {
		return
	}
	event.Time, j.ended = time.Now().UTC(), event.Image != nil || event.Error != nil
	j.events, j.bytes = append(j.events, event), j.bytes+eventCost+len(event.Output)
	for j.bytes > maxLogBytes && len(j.events) > 1 {
		j.bytes -= eventCost + len(j.events[0].Output)
		j.events, j.dropped = j.events[1:], j.dropped+1
	}
	close(j.more)
	j.more = make(chan struct{})
}

func (j *Job) noticef(format string, args ...any) {
	j.add(api.BuildEvent{Notice: fmt.Sprintf(format, args...)})
}

func (j *Job) finish(image api.Image, err error) {
	if err != nil {
		j.add(api.BuildEvent{Error: api.AsError(err)})
		return
	}
	j.add(api.BuildEvent{Image: &image})
}

// output takes what a step prints.
type output struct{ job *Job }

func (o output) Write(data []byte) (int, error) {
	if len(data) > 0 {
		o.job.add(api.BuildEvent{Output: api.Text(data)})
	}
	return len(data), nil
}
