package batch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/config"
)

// The labels by which a batch knows its sandboxes again.
const (
	batchLabel = "batch"
	taskLabel  = "batch-task"
)

const (
	firstBackoff = 500 * time.Millisecond
	maxBackoff   = 30 * time.Second
)

// Batch is one run over the tasks that have no result yet.
type Batch struct {
	Client  *client.Client
	Results *Results
	// Jobs is how many tasks run at once. Zero means as many as the host holds.
	Jobs int
	// Retries is how often a task is tried again after a failure of Paddock's.
	Retries   int
	HostTools *api.HostTools
	// FetchImage sees that the daemon has an image. It is called for one image at a time.
	FetchImage func(ctx context.Context, ref string) error
	// Running is told how many tasks have begun or ended, and Finished each result once it is kept.
	Running  func(change int)
	Finished func(*Result)

	key      string
	capacity capacity
	room     *semaphore.Weighted
	fetching sync.Map // a mutex for each image
	keeping  sync.Mutex
}

// Run starts no more tasks once drain ends, and gives up the running ones once ctx does.
// Either way it leaves no sandbox.
func (b *Batch) Run(ctx, drain context.Context, tasks []*Task) error {
	host, _ := os.Hostname() // two machines may use one daemon, and the same path
	b.key, b.room = shortHash(host+"\x00"+b.Results.Path), semaphore.NewWeighted(wholeHost)
	tasks = slices.DeleteFunc(slices.Clone(tasks), func(t *Task) bool { return b.Results.Earlier[t.ID] != "" })
	survivors, err := b.sweep(ctx, tasks)
	if err == nil {
		b.capacity, err = measureCapacity(ctx, b.Client, b.Jobs)
	}
	if err != nil {
		return err
	}
	group, running := errgroup.WithContext(ctx)
	for _, task := range inOrder(tasks, survivors) {
		share := b.capacity.share(task)
		if b.room.Acquire(drain, share) != nil || running.Err() != nil {
			break
		}
		group.Go(func() error { return b.runTask(running, drain, task, share, survivors[task]) })
	}
	err = group.Wait()
	_, sweepErr := b.sweep(context.WithoutCancel(ctx), nil)
	return cmp.Or(err, sweepErr)
}

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}

func (t *Task) label() string { return shortHash(t.Digest + t.ID) }

// inOrder puts first what is running already, and keeps each image's tasks together, so that it is pulled once.
func inOrder(tasks []*Task, survivors map[*Task]string) []*Task {
	firstLine, rank := map[string]int{}, map[*Task]int{}
	for _, task := range tasks {
		image := task.Settings.Get(config.Image)
		if firstLine[image] = cmp.Or(firstLine[image], task.Line); survivors[task] == "" {
			rank[task] = firstLine[image]
		}
	}
	slices.SortStableFunc(tasks, func(a, b *Task) int { return cmp.Compare(rank[a], rank[b]) })
	return tasks
}

// sweep removes the batch's sandboxes, except those of a killed run in which one of the tasks goes on.
func (b *Batch) sweep(ctx context.Context, tasks []*Task) (survivors map[*Task]string, err error) {
	sandboxes, err := b.Client.List(ctx)
	waiting, survivors := map[string]*Task{}, map[*Task]string{}
	for _, task := range tasks {
		waiting[task.label()] = task
	}
	for _, sandbox := range sandboxes { // the newest first
		if sandbox.Labels[batchLabel] != b.key {
			continue
		}
		if task := waiting[sandbox.Labels[taskLabel]]; task != nil && survivors[task] == "" && sandbox.State == api.Running {
			survivors[task] = sandbox.ID
		} else if failure := b.Client.Remove(ctx, sandbox.ID, true); !api.IsKind(failure, api.NotFound) {
			err = errors.Join(err, failure)
		}
	}
	return survivors, err
}

// runTask is given its share of the room, and gives it back.
func (b *Batch) runTask(ctx, drain context.Context, task *Task, share int64, survivor string) error {
	var retried []string
	for {
		b.Running(1)
		try := b.newAttempt(task, survivor, retried)
		try.run(ctx)
		b.Running(-1)
		var err error
		again := try.result.Outcome == Errored && len(retried) < b.Retries
		if !again && (ctx.Err() == nil || try.result.Outcome.Final()) {
			// Before the sandbox goes: if the batch is killed now, the next run finds one or the other.
			err = b.keep(&try.result)
		}
		if try.result.Sandbox != "" {
			_ = b.Client.Remove(context.WithoutCancel(ctx), try.result.Sandbox, true) // or else the last sweep does
		}
		if b.room.Release(share); !again {
			return err
		}
		// The host may have been too full, so the task asks for more of it.
		share, survivor, retried = min(2*share, wholeHost), "", append(retried, try.result.Reason)
		select {
		case <-drain.Done():
		case <-time.After(min(firstBackoff<<min(len(retried)-1, 10), maxBackoff)):
		}
		if b.room.Acquire(drain, share) != nil {
			return nil //nolint:nilerr // an interruption leaves the task for the next run
		}
	}
}

func (b *Batch) keep(result *Result) error {
	b.keeping.Lock()
	defer b.keeping.Unlock()
	err := b.Results.add(result)
	if err == nil {
		b.Finished(result)
	}
	return err
}

func (b *Batch) fetchImage(ctx context.Context, ref string) error {
	if ref == api.HostImage {
		return nil
	}
	entry, _ := b.fetching.LoadOrStore(ref, &sync.Mutex{})
	turn, _ := entry.(*sync.Mutex)
	turn.Lock()
	defer turn.Unlock()
	return b.FetchImage(ctx, ref)
}
