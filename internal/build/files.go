//go:build linux

package build

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image/layertar"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

const contextName = "the context"

// fill writes a layer's entries. It may be called more than once.
type fill func(*writer) error

// write turns fill into the archive of a layer on the state's files.
func (r *run) write(ctx context.Context, s *state, out io.Writer, timeless bool, entries fill) error {
	below, err := openTree("the image", s.sources()...)
	if err != nil {
		return err
	}
	defer below.Close()
	w := newWriter(below, &boundedWriter{ctx, out, r.images.MaxBytes})
	w.timeless, w.expanded = timeless, &boundedWriter{ctx, io.Discard, r.images.MaxBytes}
	if err := entries(w); err != nil {
		return err
	}
	return w.out.Close()
}

// hash sums up all that a layer would hold, but for its times.
func (r *run) hash(ctx context.Context, s *state, entries fill) (string, error) {
	sum := sha256.New()
	err := r.write(ctx, s, sum, true, entries)
	return hex.EncodeToString(sum.Sum(nil)), err
}

// unpack makes a layer on the state's files, in a folder that lasts as long as the build.
func (r *run) unpack(ctx context.Context, s *state, entries fill) (string, error) {
	dir, err := r.tempDir()
	if err != nil {
		return "", err
	}
	archive, out := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := r.write(ctx, s, out, false, entries)
		written <- err
		out.CloseWithError(err)
	}()
	if _, err = layertar.Unpack(archive, dir, s.layerDirs(), r.images.MaxBytes); err == nil {
		_, err = io.Copy(io.Discard, archive)
	}
	archive.CloseWithError(err)
	return dir, cmp.Or(<-written, err)
}

// addFiles moves the state on by a layer that needs no sandbox. A shortcut is a
// further key, which saves reading the files while their source is the same.
func (r *run) addFiles(ctx context.Context, s *state, next step, entries fill, shortcuts ...string) error {
	if found, err := r.recallStep(s, shortcuts...); found || err != nil {
		return err
	}
	sum, err := r.hash(ctx, s, entries)
	if err != nil {
		return err
	}
	key := s.key("files", sum)
	found, err := r.recallStep(s, key)
	if err == nil && !found {
		err = r.derive(ctx, s, next.text, func(out io.Writer) error { return r.write(ctx, s, out, false, entries) })
	}
	if err != nil || found && len(shortcuts) == 0 {
		return err
	}
	return r.images.Remember(s.files, append(shortcuts, key)...)
}

func (r *run) copyStep(ctx context.Context, s *state, next step, spec copySpec) error {
	from, identity, err := r.openSource(ctx, next, spec.From)
	if err != nil {
		return err
	}
	defer from.Close()
	dest := s.absolute(spec.DestPath)
	var shortcuts []string
	if identity != "" {
		shortcuts = []string{s.key("copy", identity, api.Texts(spec.SourcePaths), api.Text(dest), spec)}
	}
	return r.addFiles(ctx, s, next, func(w *writer) error { return writeCopy(w, from, spec, dest) }, shortcuts...)
}

// openSource returns what a step reads from, and if it can a name for that very content.
func (r *run) openSource(ctx context.Context, next step, from string) (source tree, identity string, err error) {
	switch {
	case next.archive != nil:
		dir, err := r.unpack(ctx, &state{}, next.archive.fill)
		if err != nil {
			return tree{}, "", err
		}
		source, err = openTree("the uploaded archive", layer.Source{Path: dir})
		return source, "", err
	case from != "":
		other := r.built[next.origins[from]]
		source, err = openTree(from, other.sources()...)
		return source, other.key(), err
	case r.contextDir != "":
		source, err = openTree(contextName, layer.Source{Path: r.contextDir, Plain: true})
		return source, r.request.Context, err
	}
	source, err = openTree(contextName)
	return source, "", err
}

func (open Archive) fill(w *writer) error {
	packed, err := open()
	if err != nil {
		return err
	}
	defer packed.Close()
	if err := (&copier{writer: w, owner: &owner{}}).unpackArchive(packed, "/"); err != nil {
		return api.Errorf(api.Invalid, "the uploaded archive: %w", err)
	}
	return nil
}

// makeWorkdir gives a new working folder to the stage's user.
func (r *run) makeWorkdir(ctx context.Context, s *state, next step) error {
	files, err := openTree("the image", s.sources()...)
	if err != nil {
		return err
	}
	defer files.Close()
	if dir, _, err := files.openFolder(s.config.WorkingDir); err == nil {
		dir.Close()
		return nil
	}
	by, err := files.findOwner(s.config.User)
	if err != nil {
		return err
	}
	return r.addFiles(ctx, s, next, func(w *writer) error {
		real, err := w.resolve(s.config.WorkingDir)
		if err != nil {
			return err
		}
		return w.makeFolders(real, by)
	})
}
