//go:build linux

package workspace

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/content"
	"github.com/paddock-sandbox/paddock/internal/merge"
)

// Writer changes a sandbox's /workspace from the inside. Paths are relative to it.
type Writer interface {
	// Remove deletes files and links, and then folders that are empty.
	Remove(ctx context.Context, files, folders []string) error
	// Unpack writes a tar stream's entries. Each file is replaced whole.
	Unpack(ctx context.Context, archive io.Reader) error
}

// Sync merges into the sandbox what the host has changed since the baseline.
// hostDir is the folder of a newer base, which is not needed afterwards. connect
// is called only if there is something to write; on a conflict there is not.
//
// A sync that fails half way has moved no baseline, and may be repeated.
func (c Copy) Sync(ctx context.Context, hostDir string, resolution api.Resolution, connect func() (Writer, error)) (*api.SyncResult, error) {
	if err := c.needBase(); err != nil {
		return nil, err
	}
	if !resolution.Valid() {
		return nil, api.Errorf(api.Invalid, "%q is no way to treat a conflict", resolution)
	}
	b, err := c.loadBaseline()
	if err != nil {
		return nil, err
	}
	incoming, err := c.hostChanges(ctx, b, hostDir)
	if err != nil {
		return nil, err
	}
	defer func() {
		incoming.Close()
		_ = c.DiscardReview(incoming.ID) // one that is left expires
	}()
	tree, err := newTreeReader(c.Open())
	if err != nil {
		return nil, err
	}
	defer tree.close()
	plan, err := merge.NewPlan(ctx, merge.Request{
		Changes: incoming.Files, Fetch: content.FetchFrom(incoming), Into: tree, IntoSandbox: true, Resolution: resolution,
	})
	if err != nil {
		return nil, err
	}
	if len(plan.Conflicts) > 0 {
		return &api.SyncResult{Files: []api.MergedFile{}, Conflicts: plan.Conflicts}, nil
	}
	result := &api.SyncResult{Files: plan.Files(), Conflicts: []api.FileConflict{}}
	if len(result.Files) > 0 {
		writer, err := connect()
		if err != nil {
			return nil, err
		}
		if err := c.writeInside(ctx, writer, plan, incoming); err != nil {
			return nil, err
		}
	}
	return result, incoming.moveBaseline(context.WithoutCancel(ctx), b, nil)
}

// hostChanges compares a newer base with b, and gives b that base's rules.
func (c Copy) hostChanges(ctx context.Context, b *baseline, hostDir string) (*Review, error) {
	manifest, err := ManifestOf(hostDir)
	if err != nil {
		return nil, err
	}
	b.adopt(manifest)
	host, err := newTreeReader(openPlain(hostDir))
	if err != nil {
		return nil, err
	}
	defer host.close()
	// What the host has but did not send has not been deleted.
	s := &scan{baseline: b, skipped: newPathSet(b.Dependencies, b.LeftOut)}
	if err := s.run(ctx, host.dirs[0], c.BaseDir); err != nil {
		return nil, hostTooLarge(err)
	}
	review, err := c.freeze(ctx, &s.found, host)
	return review, hostTooLarge(err)
}

func hostTooLarge(err error) error {
	if api.IsKind(err, api.Exhausted) {
		return api.Errorf(api.Exhausted, "on the host, %w", err).WithHint("Apply this sandbox's work, and start a new one with `paddock run`.")
	}
	return err
}

func (c Copy) writeInside(ctx context.Context, writer Writer, plan *merge.Plan, incoming *Review) error {
	// The guest may have gone on working while the plan was made, or the sandbox started.
	tree, err := newTreeReader(c.Open())
	if err != nil {
		return err
	}
	defer tree.close()
	for _, action := range slices.Concat(plan.Removals, plan.Writes) {
		if now, err := tree.Stat(ctx, action.Path); err != nil || !now.File.Equal(action.Before) {
			return errors.Join(err, api.Errorf(api.Conflict, "%s changed in the sandbox just now", action.Path).
				WithHint("Nothing was changed. Run `paddock sync` again."))
		}
	}
	if len(plan.Removals)+len(plan.RemoveFolders) > 0 {
		files, folders := removalsOf(plan)
		err = writer.Remove(ctx, files, folders)
	}
	if err == nil && len(plan.Writes) > 0 {
		err = unpackPlan(ctx, writer, plan, incoming, tree)
	}
	if err != nil {
		return api.Errorf(api.AsError(err).Kind, "writing into the sandbox: %w", err).
			WithHint("Some of the host's edits may have arrived, and none of the sandbox's is lost. Run `paddock sync` again when that is settled.")
	}
	return nil
}

// removalsOf adds the folders that the removals may leave empty, deepest first.
func removalsOf(plan *merge.Plan) (files, folders []string) {
	needed := pathSet{}
	for _, write := range plan.Writes {
		for folder := path.Dir(write.Path); folder != "."; folder = path.Dir(folder) {
			needed[folder] = true
		}
	}
	folders = slices.Clone(plan.RemoveFolders)
	for _, removal := range plan.Removals {
		files = append(files, removal.Path)
		for folder := path.Dir(removal.Path); folder != "." && !needed[folder]; folder = path.Dir(folder) {
			folders = append(folders, folder)
		}
	}
	slices.SortFunc(folders, func(a, b string) int { return strings.Compare(b, a) })
	return files, slices.Compact(folders)
}

func unpackPlan(ctx context.Context, writer Writer, plan *merge.Plan, incoming *Review, tree *treeReader) error {
	r, w := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := writeArchive(ctx, w, plan, incoming, tree)
		_ = w.CloseWithError(err)
		packed <- err
	}()
	err := writer.Unpack(ctx, r)
	_ = r.Close()
	if packErr := <-packed; packErr != nil && !errors.Is(packErr, io.ErrClosedPipe) {
		return packErr
	}
	return err
}

func writeArchive(ctx context.Context, w io.Writer, plan *merge.Plan, incoming *Review, tree *treeReader) error {
	stream, err := content.FetchFrom(incoming)(ctx, plan.Incoming())
	if err != nil {
		return err
	}
	defer stream.Close()
	// Files get the time of the sync, so that build tools take them for new.
	archive, now := tar.NewWriter(w), time.Now()
	for _, folder := range plan.MakeFolders {
		if err := archive.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: folder + "/", Mode: 0o755, ModTime: now, Format: tar.FormatPAX}); err != nil {
			return err
		}
	}
	for _, write := range plan.Writes {
		header := &tar.Header{Name: write.Path, Mode: modeFor(write, tree), ModTime: now, Format: tar.FormatPAX}
		source, err := write.Open(stream, tree)
		if err == nil {
			err = errors.Join(writeEntry(ctx, archive, header, write.After, source), source.Close())
		}
		if err != nil {
			return fmt.Errorf("%s: %w", write.Path, err)
		}
	}
	return archive.Close()
}

// modeFor keeps the permissions of the sandbox's file, but for a changed executable bit.
func modeFor(write merge.Action, tree *treeReader) int64 {
	perm := int64(0o644)
	if file, _ := tree.find(write.Path); file.IsRegular() {
		if perm = int64(file.Mode & 0o777); file.version().Type == write.After.Type {
			return perm
		}
	}
	if perm &^= 0o111; write.After.Type == api.ExecutableFile {
		perm |= 0o100 | perm&0o044>>2
	}
	return perm
}

func writeEntry(ctx context.Context, archive *tar.Writer, header *tar.Header, version *api.FileVersion, source io.Reader) error {
	if version.IsLink() {
		target, err := content.Read(ctx, source, version)
		if err != nil {
			return err
		}
		header.Typeflag, header.Linkname = tar.TypeSymlink, string(target)
		return archive.WriteHeader(header)
	}
	header.Typeflag, header.Size = tar.TypeReg, version.Size
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	return content.Copy(ctx, archive, source, version)
}
