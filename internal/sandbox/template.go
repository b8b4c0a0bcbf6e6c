//go:build linux

package sandbox

import (
	"context"
	"errors"
	"log/slog"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image/imagestore"
)

// A template's memory is a snapshot, named by this and its image's digest. So
// moving the image's name replaces files and memory in one step. The snapshot
// is only a short cut: without it, the start command is run.
const templatePrefix = "template "

// publishing is held from a template's save until its image has a name, and for a sweep.
var publishing = make(lock, 1)

// Publish gives names to a built image. A template is first started, with the
// request's network and limits, and saved once it is ready.
func (m *Manager) Publish(ctx context.Context, img *imagestore.Image, request api.CreateRequest, names []string) error {
	var s *snapshot
	if img.Template() != nil && !m.HasSavedTemplate(img.Digest) {
		var err error
		if s, err = m.captureTemplate(ctx, img, request); err != nil {
			return err
		}
	}
	publishing <- struct{}{}
	defer publishing.unlock()
	err := ctx.Err()
	switch {
	case s == nil:
	case err != nil || m.HasSavedTemplate(img.Digest):
		err = errors.Join(err, m.discard(s))
	default:
		err = m.keep(ctx, s, templatePrefix+img.Digest)
	}
	if err == nil {
		err = m.Images.Tag(img.Digest, names...)
	}
	m.sweepTemplates(ctx)
	return err
}

// HasSavedTemplate reports whether the image with this digest has been saved running.
func (m *Manager) HasSavedTemplate(digest string) bool {
	return m.findSnapshot(templatePrefix+digest) != nil
}

func (m *Manager) captureTemplate(ctx context.Context, img *imagestore.Image, request api.CreateRequest) (*snapshot, error) {
	root, err := img.Root()
	if err != nil {
		return nil, err
	}
	created, err := m.CreateForBuild(ctx, request, root)
	if err != nil {
		return nil, err
	}
	defer func() { _ = m.Remove(context.WithoutCancel(ctx), created.ID, true) }() // or else the next daemon does
	return m.capture(ctx, created.ID, false)
}

// RemoveImage is Images.Remove, and also frees a template's memory.
func (m *Manager) RemoveImage(ref string) error {
	defer m.SweepTemplates(m.open)
	return m.Images.Remove(ref)
}

// SweepTemplates frees the memory of templates that no longer have a name.
func (m *Manager) SweepTemplates(ctx context.Context) {
	publishing <- struct{}{}
	defer publishing.unlock()
	m.sweepTemplates(ctx)
}

func (m *Manager) sweepTemplates(ctx context.Context) {
	var digests []string
	m.mu.Lock()
	for name := range m.snapshots {
		if digest, ok := strings.CutPrefix(name, templatePrefix); ok {
			digests = append(digests, digest)
		}
	}
	m.mu.Unlock()
	for _, digest := range digests {
		if img, err := m.Images.Inspect(digest); api.IsKind(err, api.NotFound) || err == nil && len(img.Names) == 0 {
			if err := m.RemoveSnapshot(ctx, templatePrefix+digest); err != nil {
				slog.Error("freeing a template's memory", "image", digest, "error", err)
			}
		}
	}
}

// createFromImage is createFrom for a plan with a fresh disk. It takes a template's saved memory if it can.
func (m *Manager) createFromImage(ctx context.Context, request api.CreateRequest, plan record) (api.Sandbox, error) {
	s, done, err := m.useSnapshot(templatePrefix + plan.Image.Digest)
	if err != nil {
		return m.createFrom(ctx, request.Name, plan, nil)
	}
	defer done()
	if obstacle := plan.differenceFrom(s.Record); obstacle != "" {
		notify(ctx, "running the start command of %s, which was saved without this sandbox's %s", plan.ImageName, obstacle)
		return m.createFrom(ctx, request.Name, plan, nil)
	}
	warm := plan
	warm.takeDisk(s.Record)
	warm.ImageName = plan.ImageName
	created, err := m.createFrom(ctx, request.Name, warm, s)
	if rival, _ := m.find(request.Name); err == nil || ctx.Err() != nil || rival != nil {
		return created, err
	}
	slog.Warn("a template's memory was not restored", "image", plan.Image.Digest, "error", err)
	notify(ctx, "running the start command of %s, whose saved memory could not be restored; build it again with --no-cache", plan.ImageName)
	return m.createFrom(ctx, request.Name, plan, nil)
}

// differenceFrom names what a plan needs that a kernel cannot be given after its boot.
func (r record) differenceFrom(kept record) string {
	switch {
	case r.Workspace != nil:
		return "workspace"
	case r.setup != nil:
		return "set-up"
	case len(r.Shares)+len(r.Volumes) > 0:
		return "shares and volumes"
	case r.Isolation != kept.Isolation:
		return "isolation tier"
	case r.Limits.Processes != kept.Limits.Processes:
		return "process limit"
	}
	return ""
}
