//go:build linux

package build

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image/imagestore"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/secret"
)

// writeMounts writes the layer that a RUN has between the image and its own.
// But for a cache, a mount is a part of that layer whose changes are dropped.
func (r *run) writeMounts(ctx context.Context, w *writer, s *state, next step, e *execution) error {
	e.covered = nil
	if err := r.writeBinds(ctx, w, s, next, e); err != nil {
		return err
	}
	for _, mount := range e.mounts {
		var err error
		switch mount.Type {
		case instructions.MountTypeSecret:
			err = e.mountSecret(w, s, mount)
		case instructions.MountTypeCache, instructions.MountTypeTmpfs:
			err = e.mountFolder(w, s, mount)
		default:
		}
		if err != nil {
			return err
		}
	}
	return e.writeFixtures(w, s)
}

// writeFixtures adds what any command needs.
func (e *execution) writeFixtures(w *writer, s *state) error {
	for _, name := range slices.Sorted(maps.Keys(imagestore.NetworkFiles)) {
		folder, err := w.resolve(path.Dir(name))
		if err != nil {
			return err
		}
		real := path.Join(folder, path.Base(name))
		if err := w.addText(real, imagestore.NetworkFiles[name], 0o644, owner{}); err != nil {
			return err
		}
		e.covered = append(e.covered, real)
	}
	for _, name := range []string{"/dev", "/proc", "/sys", s.absolute(".")} {
		real, err := w.resolve(name)
		if err == nil {
			err = w.makeFolders(real, owner{})
		}
		if err != nil {
			return err
		}
	}
	if e.covered = append(e.covered, "/dev", "/proc", "/sys", scriptPath); e.script == "" {
		return nil
	}
	return w.addText(scriptPath, e.script, 0o755, owner{})
}

// coverPath returns a mount's target with no link in it, and keeps it out of the result.
func (e *execution) coverPath(w *writer, s *state, target string) (string, error) {
	real, err := w.resolve(s.absolute(target))
	if real == "/" {
		return "", api.Errorf(api.Invalid, "nothing can be mounted at /").WithHint("Give the mount another target, or set WORKDIR first.")
	}
	e.covered = append(e.covered, real)
	return real, err
}

func (r *run) writeBinds(ctx context.Context, w *writer, s *state, next step, e *execution) error {
	for _, mount := range e.mounts {
		if mount.Type != instructions.MountTypeBind {
			continue
		}
		from, _, err := r.openSource(ctx, next, mount.From)
		if err != nil {
			return err
		}
		err = e.bind(w, s, from, mount)
		if from.Close(); err != nil {
			return err
		}
	}
	return nil
}

func (e *execution) bind(w *writer, s *state, from tree, mount *instructions.Mount) error {
	real, err := e.coverPath(w, s, mount.Target)
	if err != nil {
		return err
	}
	source := path.Join("/", mount.Source)
	if dir, attr, notFolder := from.openFolder(source); notFolder == nil {
		dir.Close()
		if err := w.cover(real, attr); err != nil {
			return err
		}
	}
	if err = (&copier{writer: w, from: from}).copySource(source, real, real); isAbsent(err) {
		return from.missing(mount.Source)
	}
	return err
}

func (e *execution) mountFolder(w *writer, s *state, mount *instructions.Mount) error {
	real, err := e.coverPath(w, s, mount.Target)
	if err != nil {
		return err
	}
	if mount.Type == instructions.MountTypeCache {
		id := sha256.Sum256([]byte(cmp.Or(mount.CacheID, s.absolute(mount.Target))))
		e.volumes = append(e.volumes, api.VolumeMount{Name: fmt.Sprintf("%s%x", cachePrefix, id[:8]), Target: api.Text(real), ReadOnly: mount.ReadOnly})
	}
	return w.cover(real, layer.Attr{Mode: 0o1777})
}

func secretID(mount *instructions.Mount) string {
	return cmp.Or(mount.CacheID, mount.Source, path.Base(mount.Target))
}

// mountSecret gives the step a placeholder, which the gateway swaps for the value on the way out.
func (e *execution) mountSecret(w *writer, s *state, mount *instructions.Mount) error {
	id := secretID(mount)
	i := slices.IndexFunc(e.network.Secrets, func(grant api.SecretGrant) bool { return grant.Name == id })
	switch {
	case i < 0 && mount.Required:
		return api.Errorf(api.Invalid, "the step needs the secret %.100q", id).
			WithHint("Store it with `paddock secret set %.100s --host HOST`, and add --secret %.100[1]s.", id)
	case i < 0:
		return nil
	}
	placeholder := cmp.Or(e.network.Secrets[i].Placeholder, secret.Placeholder(id))
	if mount.Env != nil {
		if e.env = append(e.env, cmp.Or(*mount.Env, id)+"="+placeholder); mount.Target == "" {
			return nil
		}
	}
	real, err := e.coverPath(w, s, cmp.Or(mount.Target, "/run/secrets/"+path.Base(id)))
	if err != nil {
		return err
	}
	return w.addText(real, placeholder, int64(valueOr(mount.Mode, 0o400)), owner{int(valueOr(mount.UID, 0)), int(valueOr(mount.GID, 0))})
}

func valueOr(value *uint64, fallback uint64) uint64 {
	if value == nil {
		return fallback
	}
	return *value
}
