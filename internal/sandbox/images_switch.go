//go:build linux

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/durable"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/saved"
)

// SwitchImage restarts a sandbox on another image, with its workspace and its
// default user's home and no other file. Until one write to the store, the
// sandbox is whole on the old image, and from then on, on the new.
func (m *Manager) SwitchImage(ctx context.Context, ref string, request api.SwitchImageRequest) (api.Sandbox, error) {
	if request.Image == "" || m.findSnapshot(request.Image) != nil {
		return api.Sandbox{}, api.Errorf(api.Invalid, "%q is not an image", request.Image).
			WithHint("To return a sandbox to a snapshot, use `paddock rollback`.")
	}
	root, err := m.rootOf(ctx, request.Image, request.HostTools)
	if err != nil {
		return api.Sandbox{}, err
	}
	if root.Digest != "" {
		img, err := m.Images.Get(root.Digest)
		if err != nil {
			return api.Sandbox{}, err
		}
		defer img.Release()
	}
	b, unlock, err := m.lockAll(ctx, ref)
	if err != nil {
		return api.Sandbox{}, err
	}
	defer unlock()
	if err := m.resumeRollback(ctx, b); err != nil {
		return api.Sandbox{}, err
	}
	if err := m.stop(ctx, b, ""); err != nil {
		return api.Sandbox{}, err
	}
	if err := m.switchDisk(ctx, b, request.Image, root); err != nil {
		return api.Sandbox{}, fmt.Errorf("sandbox %s is stopped, and keeps its image: %w", b.ref(), err)
	}
	err = m.ensureRunning(ctx, b)
	return b.describe(), err
}

func (m *Manager) switchDisk(ctx context.Context, b *box, name string, root image.Image) error {
	if err := m.pin(ctx, b, nil); err != nil {
		return err
	}
	next, kept := b.snapshot(), saved.NewID()
	holder := "switch-" + b.id
	defer func() { _ = m.Layers.Hold(holder) }() // what it fails to free, prune will
	all, err := m.Layers.Merge(holder, next.Pinned)
	if err == nil {
		err = m.Layers.Hold(holder, all, kept)
	}
	if err == nil {
		err = keepWork(m.Layers.Dir(all), m.Layers.Dir(kept), next.Image, root)
	}
	if err != nil {
		return err
	}
	next.ImageName, next.Image, next.Pinned = name, root, []string{kept}
	if err := m.checkImage(next); err != nil {
		return err
	}
	return m.commit(ctx, b, next)
}

// keepWork moves the workspace and the home from the layer all to a new one.
func keepWork(all, kept string, old, next image.Image) error {
	if err := os.Mkdir(kept, 0o700); err != nil {
		return err
	}
	from, to := old.Owner(), next.Owner()
	moves := [][2]string{{api.WorkspaceDir, api.WorkspaceDir}}
	from.Home, to.Home = realFolder(old, from.Home), realFolder(next, to.Home)
	if from.Home != "/" && !within(from.Home, api.WorkspaceDir) {
		if to.Home == "/" || within(to.Home, api.WorkspaceDir) {
			to.Home = from.Home
		}
		moves = append(moves, [2]string{from.Home, to.Home})
	}
	for _, move := range moves {
		if err := moveFolder(all, move[0], kept, move[1]); err != nil {
			return fmt.Errorf("keeping %s: %w", move[0], err)
		}
	}
	if a, b := (layer.Owner{UID: from.UID, GID: from.GID}), (layer.Owner{UID: to.UID, GID: to.GID}); a != b {
		if err := layer.Reown(layer.Source{Path: kept, Owner: api.DefaultUID}, a, b); err != nil {
			return err
		}
	}
	return errors.Join(matchParents(kept, moves[len(moves)-1][1], next), durable.FlushAll(kept))
}

// lookUp finds a path in an image's layers.
func lookUp(root image.Image, at string) (entry layer.Entry, real string, err error) {
	var sources []layer.Source
	for _, dir := range root.Layers {
		sources = append(sources, layer.Source{Path: dir})
	}
	top, err := layer.Open(sources...)
	if err != nil {
		return entry, "", err
	}
	defer top.Close()
	parent, entry, real, err := top.Resolve(at, true)
	if err == nil {
		parent.Close()
	}
	return entry, real, err
}

func realFolder(root image.Image, at string) string {
	if _, real, err := lookUp(root, at); err == nil {
		return real
	}
	return at
}

// moveFolder follows no link that a guest left in the layer from.
func moveFolder(from, fromPath, to, toPath string) error {
	top, err := layer.Open(layer.Source{Path: from, Owner: api.DefaultUID})
	if err != nil {
		return err
	}
	defer top.Close()
	parent, entry, real, err := top.Resolve(fromPath, false)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ELOOP) {
		return nil
	}
	if err != nil {
		return err
	}
	defer parent.Close()
	if real != fromPath || !entry.IsDir() {
		return api.Errorf(api.Conflict, "it is no longer a plain folder").WithHint("Move its files back there first.")
	}
	// All that the layer to has so far is the workspace, which this path is outside of.
	if err := os.MkdirAll(filepath.Join(to, path.Dir(toPath)), 0o700); err != nil {
		return err
	}
	return unix.Renameat2(parent.FD(0), entry.Name, unix.AT_FDCWD, filepath.Join(to, toPath), unix.RENAME_NOREPLACE)
}

// matchParents gives the folders that moveFolder made above home their owners and modes in the image.
func matchParents(kept, home string, root image.Image) error {
	names := layer.Split(path.Dir(home))
	for i := range slices.Backward(names) {
		above := "/" + path.Join(names[:i+1]...)
		dir, err := os.Open(filepath.Join(kept, above))
		if errors.Is(err, os.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		attr := layer.Attr{Mode: unix.S_IFDIR | 0o755}
		if entry, _, err := lookUp(root, above); err == nil && entry.IsDir() {
			attr = entry.Attr
		}
		if err := errors.Join(layer.SetAttr(int(dir.Fd()), attr, api.DefaultUID), dir.Close()); err != nil {
			return err
		}
	}
	return nil
}
