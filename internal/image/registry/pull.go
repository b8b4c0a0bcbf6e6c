//go:build linux

package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image/imagestore"
)

const parallelDownloads = 3

type pull struct {
	puller *remote.Puller
	ref    name.Reference
	draft  *imagestore.Draft
}

// Pull stores the image that a registry now has by that name, for this machine's
// platform, and fetches only the blobs that are new. Auth and progress may be nil.
func (c *Client) Pull(ctx context.Context, ref string, auth *api.RegistryAuth, progress func(api.ImageProgress)) (*imagestore.Image, error) {
	parsed, err := c.parse(ref)
	if err != nil {
		return nil, err
	}
	if _, err := c.Store.NewName(cmp.Or(c.As, ref)); err != nil {
		return nil, err
	}
	p := &pull{ref: parsed}
	if p.puller, err = remote.NewPuller(c.options(ctx, parsed, auth)...); err != nil {
		return nil, err
	}
	if p.draft, err = c.Store.Begin(); err != nil {
		return nil, err
	}
	defer p.draft.Close()
	if c.Known != nil {
		p.draft.Confine(c.Known)
	}
	manifest, err := p.manifest(ctx)
	if err == nil {
		err = p.blobs(ctx, manifest, c.Store.MaxBytes, progress)
	}
	if err != nil {
		return nil, explain(ctx, "pull", parsed, err)
	}
	img, err := p.draft.Commit(ctx, manifest, []string{cmp.Or(c.As, ref)}, progress)
	if err == nil && c.As == "" {
		_ = c.Store.MarkPulled(img.Digest, ref) // without the mark, it is merely never evicted
	}
	return img, err
}

func (p *pull) manifest(ctx context.Context) ([]byte, error) {
	top, err := p.puller.Get(ctx, p.ref)
	if err != nil {
		return nil, err
	}
	return imagestore.ChooseManifest(top.Descriptor, func(wanted v1.Descriptor) ([]byte, error) {
		if wanted.Digest == top.Digest {
			return top.Manifest, nil
		}
		found, err := p.puller.Get(ctx, p.ref.Context().Digest(wanted.Digest.String()))
		if err != nil {
			return nil, err
		}
		return found.Manifest, nil
	})
}

func (p *pull) blobs(ctx context.Context, rawManifest []byte, limit int64, progress func(api.ImageProgress)) error {
	manifest, err := imagestore.ParseManifest(rawManifest)
	if err != nil {
		return err
	}
	// The configuration comes first: it may say that the image is of no use here.
	manifest.Config.Size = min(manifest.Config.Size, imagestore.MaxJSONBytes)
	if !p.draft.HasBlob(manifest.Config.Digest) {
		err = p.download(ctx, manifest.Config, imagestore.NewMeter("", nil, nil))
	}
	if err == nil {
		_, err = p.draft.Config(manifest)
	}
	if err != nil {
		return err
	}
	var missing []v1.Descriptor
	seen, room := map[v1.Hash]bool{}, limit
	for _, blob := range manifest.Layers {
		if room -= min(blob.Size, limit+1); room < 0 {
			return api.Errorf(api.Exhausted, "the image is larger than the limit of %s", humanize.IBytes(uint64(limit))).
				WithHint("If you trust it, raise image-limit in daemon.toml, and run `paddock daemon stop`.")
		}
		if !seen[blob.Digest] && !p.draft.HasBlob(blob.Digest) {
			missing, seen[blob.Digest] = append(missing, blob), true
		}
	}
	meter := imagestore.NewMeter("Downloading", missing, progress)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelDownloads)
	for _, blob := range missing {
		group.Go(func() error { return p.download(ctx, blob, meter) })
	}
	return group.Wait()
}

// download tries again after a transfer that broke off or brought the wrong bytes.
func (p *pull) download(ctx context.Context, blob v1.Descriptor, meter *imagestore.Meter) (err error) {
	for attempt := range attempts {
		if err := pause(ctx, time.Duration(attempt)*firstPause); err != nil {
			return err
		}
		if err = p.downloadOnce(ctx, blob, meter); !worthRetry(err) {
			return err
		}
	}
	return fmt.Errorf("blob %s, after %d tries: %w", blob.Digest, attempts, err)
}

// worthRetry leaves out the registry's own answers, which have been retried if they could be.
func worthRetry(err error) bool {
	_, answered := errors.AsType[*transport.Error](err)
	_, ours := errors.AsType[*api.Error](err)
	_, local := errors.AsType[*fs.PathError](err)
	return err != nil && !answered && !ours && !local
}

func (p *pull) downloadOnce(ctx context.Context, blob v1.Descriptor, meter *imagestore.Meter) error {
	source, err := p.puller.Layer(ctx, p.ref.Context().Digest(blob.Digest.String()))
	if err != nil {
		return err
	}
	content, err := source.Compressed()
	if err != nil {
		return err
	}
	defer content.Close()
	bounded := &io.LimitedReader{R: content, N: blob.Size + 1}
	got, err := p.draft.AddBlob(io.TeeReader(bounded, meter))
	if err == nil && (got.Digest != blob.Digest || got.Size != blob.Size) {
		err = errors.New("the content does not match its digest and size")
	}
	if err != nil {
		meter.Add(bounded.N - blob.Size - 1)
	}
	return err
}
