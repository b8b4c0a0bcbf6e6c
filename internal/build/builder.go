//go:build linux

// Package build makes images from Dockerfiles and from lists of steps.
//
// A RUN happens in a sandbox of its own, whose changes become a layer. COPY and
// ADD need none: they read through package layer, and write a layer's archive.
// Each layer is stored as a nameless image, which the store remembers by a key
// of the layers below and the step's input. The result gets its names last, so
// a build that is cut short leaves only cache.
package build

import (
	"context"
	"io"
	"sync"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Request is a build.
type Request struct {
	api.BuildRequest
	// Archives holds, by their index in Steps, what Copy steps read in place of
	// the context: a tar, which may be compressed. Its files count as root's.
	Archives map[int]Archive
	// CacheScope divides the cache: builds share results only within one scope.
	CacheScope string
}

// Archive is a set of files that has been uploaded.
type Archive func() (io.ReadCloser, error)

// Builder runs the builds of one daemon.
type Builder struct {
	sandboxes *sandbox.Manager
	alive     context.Context
	end       context.CancelFunc

	mu         sync.Mutex
	jobs       sync.WaitGroup           // none is added once alive has ended
	cacheLocks map[string]chan struct{} // by volume
}

// New returns a builder, and clears away what the builds of a killed daemon left.
func New(ctx context.Context, sandboxes *sandbox.Manager) (*Builder, error) {
	b := &Builder{sandboxes: sandboxes}
	b.alive, b.end = context.WithCancel(ctx)
	sandboxes.SweepTemplates(ctx)
	return b, sandboxes.Bases.ReleasePrefix(holderPrefix)
}

// Close ends all builds, and waits until their sandboxes are gone.
func (b *Builder) Close() {
	b.mu.Lock()
	b.end()
	b.mu.Unlock()
	b.jobs.Wait()
}

// Plan checks a request, and says what it needs.
func (b *Builder) Plan(request Request) (api.BuildPlan, error) {
	p, err := b.check(request)
	if err != nil {
		return api.BuildPlan{}, err
	}
	plan := p.needs()
	for i, ref := range plan.Images {
		plan.Images[i] = b.pullable(ref)
	}
	return plan, nil
}

func (b *Builder) check(request Request) (*program, error) {
	if len(request.Names) == 0 {
		return nil, api.Errorf(api.Invalid, "the image needs a name").WithHint("Add -t NAME.")
	}
	for _, name := range request.Names {
		if _, err := b.sandboxes.Images.NewTag(name); err != nil {
			return nil, err
		}
	}
	if t := request.Template; t != nil && (t.ReadyTimeoutMS < 0 || t.ReadyTimeoutMS > maxReadyTimeoutMS) {
		return nil, api.Errorf(api.Invalid, "the time limit of the ready command is out of range").WithHint("Give up to 24h.")
	}
	return load(request)
}

const maxReadyTimeoutMS = 24 * 60 * 60 * 1000

// Start checks a request, and builds it in the background until ctx ends. If
// the request is at fault, no step runs and the error comes from here.
func (b *Builder) Start(ctx context.Context, request Request) (*Job, error) {
	p, err := b.check(request)
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.alive.Err() != nil {
		return nil, errStopped()
	}
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(b.alive, cancel)
	job := newJob(cancel)
	b.jobs.Go(func() {
		defer stop()
		defer cancel()
		r := newRun(b, request, p, job)
		image, err := r.build(ctx)
		r.close()
		if err != nil && ctx.Err() != nil {
			err = errStopped()
		}
		job.finish(image, err)
	})
	return job, nil
}

func errStopped() error {
	return api.Errorf(api.Unavailable, "the build was stopped").WithHint("Build again; finished steps are kept.")
}
