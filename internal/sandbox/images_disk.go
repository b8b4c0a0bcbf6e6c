//go:build linux

package sandbox

import (
	"context"
	"io"
	"path"
	"slices"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image/imagestore"
	"github.com/paddock-sandbox/paddock/internal/image/layertar"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// DiskImage stores a sandbox's disk as an image: its own image, with one more
// layer. Shares, volumes and the sandbox's variables are no part of it. Unless
// the image is given a name, it goes when the caller releases it.
func (m *Manager) DiskImage(ctx context.Context, ref string) (*imagestore.Image, error) {
	b, err := m.find(ref)
	if err != nil {
		return nil, err
	}
	if err := b.acquire(ctx, b.files); err != nil {
		return nil, err
	}
	defer b.files.unlock()
	holder := "export-" + b.id
	defer func() { _ = m.Layers.Hold(holder) }() // what it fails to free, prune will
	rec, err := m.pinForImage(ctx, b, holder)
	if err != nil {
		return nil, err
	}
	img, err := m.diskImage(ctx, b, rec)
	if err != nil {
		return nil, err
	}
	release := img.Release
	img.Release = sync.OnceFunc(func() {
		release()
		m.Images.Discard(img.Digest)
	})
	return img, nil
}

// pinForImage fixes the sandbox's files as they are at one moment, and lets it go on.
func (m *Manager) pinForImage(ctx context.Context, b *box, holder string) (rec record, err error) {
	if err := b.acquire(ctx, b.op); err != nil {
		return rec, err
	}
	defer b.op.unlock()
	if err := m.ensureLocal(ctx, b); err != nil {
		return rec, err
	}
	if m.noticeCrash(ctx, b); b.snapshot().Image.Digest == "" {
		return rec, api.Errorf(api.Unsupported, "sandbox %s runs on this machine's own programs, which are not an image", b.ref()).
			WithHint("Take files out with `paddock cp`, or move it first with `paddock image switch %s IMAGE`.", b.ref())
	}
	rec = b.snapshot()
	fix := func() (_ bool, err error) {
		rec.Pinned, err = m.fixFiles(ctx, b, holder)
		return false, err
	}
	if r := b.currentRun(); r != nil {
		err = r.whileFrozen(ctx, fix)
	} else {
		_, err = fix()
	}
	return rec, err
}

func (m *Manager) diskImage(ctx context.Context, b *box, rec record) (*imagestore.Image, error) {
	parent, err := m.Images.Get(rec.Image.Digest)
	if err != nil {
		return nil, err
	}
	defer parent.Release()
	return m.Images.Derive(ctx, parent, imagestore.Change{
		CreatedBy: "the disk of a Paddock sandbox",
		Layer:     func(out io.Writer) error { return m.packDisk(out, b, rec, parent) },
		Edit: func(config *v1.Config) {
			if config.User == "" {
				config.User = api.DefaultUser // the files are theirs
			}
		},
	})
}

func ownSources(dirs []string) (sources []layer.Source) {
	for _, dir := range dirs {
		sources = append(sources, layer.Source{Path: dir, Owner: api.DefaultUID})
	}
	return sources
}

func (m *Manager) packDisk(out io.Writer, b *box, rec record, parent *imagestore.Image) error {
	own := ownSources(m.Layers.Dirs(rec.Pinned))
	packer := layertar.NewPacker(out)
	packer.Skip = func(at string, entry layer.Entry) bool {
		_, ours := imagestore.NetworkFiles[at]
		return ours && entry.Level == len(own) || at == api.WorkspaceDir && rec.hasCopy()
	}
	setup := layer.Source{Path: rec.Image.Layers[0]}
	if err := packer.Changes(append(slices.Clone(own), setup), parent.Sources()); err != nil {
		return err
	}
	if rec.hasCopy() {
		base, err := m.Bases.Hold(rec.Workspace.Base, b.id)
		if err != nil {
			return err
		}
		user := rec.Image.Owner()
		files, err := layer.OpenSubtree(own, path.Base(api.WorkspaceDir), layer.Source{Path: base, Owner: user.UID, Plain: true})
		if err != nil {
			return err
		}
		defer files.Close()
		packer.Skip = nil
		if err := packer.Tree(api.WorkspaceDir, layer.Attr{UID: user.UID, GID: user.GID, Mode: unix.S_IFDIR | 0o755}, files); err != nil {
			return err
		}
	}
	return packer.Close()
}
