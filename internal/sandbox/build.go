//go:build linux

package sandbox

import (
	"cmp"
	"context"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// CreateForBuild starts a sandbox on a root that the caller has put together.
// The caller removes it. If the daemon ends first, the next one does.
func (m *Manager) CreateForBuild(ctx context.Context, request api.CreateRequest, root image.Image) (api.Sandbox, error) {
	request.IdleMS, request.Isolation = api.NeverIdle, cmp.Or(request.Isolation, m.buildTier())
	plan, err := m.planRequest(request)
	if err == nil {
		err = checkEnv(api.Texts(root.Env))
	}
	if err != nil {
		return api.Sandbox{}, err
	}
	plan.ImageName, plan.Image, plan.Scratch = request.Image, root, true
	return m.createFrom(ctx, request.Name, plan, nil)
}

// StopForBuild ends a sandbox's processes, and returns the layers that it wrote
// and those that it started from, each topmost first.
func (m *Manager) StopForBuild(ctx context.Context, id string) (written []layer.Source, root image.Image, err error) {
	_, err = m.withOp(ctx, id, func(b *box) error {
		if m.noticeCrash(ctx, b); b.currentRun() == nil {
			return b.notRunning()
		}
		rec := b.snapshot()
		written, root = ownSources(m.layerDirs(b, rec)), rec.trustingImage()
		return m.stop(ctx, b, "")
	})
	return written, root, err
}

// removeOwnTrustLayer frees the one of a build's step, whose root no other sandbox has.
func (r record) removeOwnTrustLayer() error {
	if !r.Scratch || r.Image.Digest != "" || len(r.Image.Binds) > 0 || r.TrustLayer == "" {
		return nil
	}
	return layer.RemoveAll(r.TrustLayer)
}
