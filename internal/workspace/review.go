//go:build linux

package workspace

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/content"
	"github.com/paddock-sandbox/paddock/internal/durable"
	"github.com/paddock-sandbox/paddock/internal/hazard"
	"github.com/paddock-sandbox/paddock/internal/patch"
)

const (
	reviewRecordName = "review.json"
	reviewPackName   = "pack"
	// A client that dies leaves its review open. These bound what that costs.
	maxOpenReviews = 8
	reviewLifetime = 24 * time.Hour
)

// reviewRecord is a review as it is stored, beside a pack of its new content.
type reviewRecord struct {
	Format int        `json:"format"`
	Review api.Review `json:"review"`
	// Offsets says where the content with each digest begins in the pack.
	Offsets map[string]int64 `json:"offsets"`
}

// Review is a fixed set of changes and their content. It is a content.Store.
// It may be read after the workspace has been released, and even once discarded.
type Review struct {
	api.Review

	copy    Copy
	pack    *os.File
	offsets map[string]int64
	base    *treeReader
	// versions has every version, old and new, and oldPaths where each old one was.
	versions map[string]*api.FileVersion
	oldPaths map[string]string
}

// NewReview fixes the unapplied changes at or below paths, or all of them. The
// review is kept until it is accepted or discarded. The caller closes it.
func (c Copy) NewReview(ctx context.Context, paths []api.Text) (*Review, error) {
	selected, err := newSelection(paths)
	if err := errors.Join(c.needBase(), err); err != nil {
		return nil, err
	}
	ctx, cancel := withTimeLimit(ctx)
	defer cancel()
	b, err := c.loadBaseline()
	if err != nil {
		return nil, err
	}
	changes, err := c.scanSandbox(ctx, b, selected)
	if err != nil {
		return nil, err
	}
	if changes.NewCommits, err = c.HasNewCommits(); err != nil {
		return nil, err
	}
	tree, err := newTreeReader(c.Open())
	if err != nil {
		return nil, err
	}
	defer tree.close()
	r, err := c.freeze(ctx, changes, tree)
	if err != nil {
		return nil, err
	}
	if err = r.describe(ctx, tree); err == nil {
		err = r.save()
	}
	if err != nil {
		r.Close()
		return nil, errors.Join(err, c.DiscardReview(r.ID))
	}
	return r, nil
}

// freeze copies the changes' new content out of tree, and finds their renames.
func (c Copy) freeze(ctx context.Context, changes *api.Changes, tree *treeReader) (_ *Review, err error) {
	if err := checkSizes(changes.Files); err != nil {
		return nil, err
	}
	c.expireReviews()
	id := strings.ToLower(rand.Text())
	if err := os.MkdirAll(c.statePath(reviewsName, id), 0o700); err != nil {
		return nil, err
	}
	r, err := c.openReview(reviewRecord{Review: api.Review{ID: id, Changes: *changes}, Offsets: map[string]int64{}}, os.O_RDWR|os.O_CREATE)
	if err != nil {
		return nil, errors.Join(err, c.DiscardReview(id))
	}
	if err = r.fillPack(ctx, tree); err == nil {
		r.index()
		r.Files, err = patch.FindRenames(ctx, r.Files, r)
	}
	if err != nil {
		r.Close()
		return nil, errors.Join(err, c.DiscardReview(id))
	}
	return r, nil
}

func (c Copy) openReview(record reviewRecord, flags int) (*Review, error) {
	pack, err := os.OpenFile(c.statePath(reviewsName, record.Review.ID, reviewPackName), flags, 0o600)
	if err != nil {
		return nil, err
	}
	base, err := newTreeReader(openPlain(c.BaseDir))
	if err != nil {
		return nil, errors.Join(err, pack.Close())
	}
	return &Review{Review: record.Review, copy: c, pack: pack, offsets: record.Offsets, base: base}, nil
}

func (r *Review) index() {
	r.versions, r.oldPaths = map[string]*api.FileVersion{}, map[string]string{}
	for _, change := range r.Files {
		if change.New != nil {
			r.versions[change.New.SHA256] = change.New
		}
		if change.Old != nil {
			r.versions[change.Old.SHA256], r.oldPaths[change.Old.SHA256] = change.Old, string(change.Source())
		}
	}
}

func (r *Review) describe(ctx context.Context, tree *treeReader) (err error) {
	hazards := hazard.NewChecker(r, tree.exists)
	for i := range r.Files {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		change := &r.Files[i]
		if err = patch.Measure(change, r); err == nil {
			change.Warning, err = hazards.Warning(*change)
		}
		if err != nil {
			return fmt.Errorf("reading %s: %w", change.Path, err)
		}
	}
	return nil
}

// save does not wait for the disk: content is checked against its digest whenever it is used.
func (r *Review) save() error {
	data, err := json.Marshal(reviewRecord{Format: changesFormat, Review: r.Review, Offsets: r.offsets})
	if err != nil {
		return err
	}
	return os.WriteFile(r.copy.statePath(reviewsName, r.ID, reviewRecordName), data, 0o600)
}

func checkReviewID(id string) error {
	if id == "" || strings.Trim(id, "abcdefghijklmnopqrstuvwxyz234567") != "" {
		return noSuchReview(id)
	}
	return nil
}

func noSuchReview(id string) error {
	return api.Errorf(api.NotFound, "the review %q has been closed or has expired", id).WithHint("Run the command again.")
}

// OpenReview opens a review that NewReview made. The caller closes it.
func (c Copy) OpenReview(id string) (*Review, error) {
	if err := checkReviewID(id); err != nil {
		return nil, err
	}
	var record reviewRecord
	err := readChangesJSON(c.statePath(reviewsName, id, reviewRecordName), &record)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, noSuchReview(id)
	}
	if err != nil {
		return nil, err
	}
	r, err := c.openReview(record, os.O_RDONLY)
	if err == nil {
		r.index()
	}
	return r, err
}

// DiscardReview frees a review's files. It may be repeated.
func (c Copy) DiscardReview(id string) error {
	if err := checkReviewID(id); err != nil {
		return err
	}
	return os.RemoveAll(c.statePath(reviewsName, id))
}

// expireReviews is housekeeping: what it fails to remove, the next call will.
func (c Copy) expireReviews() {
	found, _ := os.ReadDir(c.statePath(reviewsName))
	var open []fs.FileInfo
	for _, entry := range found {
		if info, err := entry.Info(); err == nil {
			open = append(open, info)
		}
	}
	slices.SortFunc(open, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for i, info := range open {
		if i >= maxOpenReviews-1 || time.Since(info.ModTime()) > reviewLifetime {
			_ = c.DiscardReview(info.Name())
		}
	}
}

// Close releases the review's descriptors. The review itself is kept.
func (r *Review) Close() {
	_ = r.pack.Close()
	r.base.close()
}

// Versions finds the review's versions that have the given digests.
func (r *Review) Versions(digests []string) ([]*api.FileVersion, error) {
	versions := make([]*api.FileVersion, len(digests))
	for i, digest := range digests {
		if versions[i] = r.versions[digest]; versions[i] == nil {
			return nil, api.Errorf(api.NotFound, "the review has no content with the digest %q", digest)
		}
	}
	return versions, nil
}

// Open implements content.Store, for the versions in the review's changes.
func (r *Review) Open(version *api.FileVersion) (io.ReadCloser, error) {
	if offset, packed := r.offsets[version.SHA256]; packed {
		return io.NopCloser(io.NewSectionReader(r.pack, offset, version.Size)), nil
	}
	if r.versions[version.SHA256] == nil {
		return nil, fs.ErrNotExist
	}
	object, err := os.Open(r.copy.statePath(objectsName, version.SHA256))
	if errors.Is(err, fs.ErrNotExist) {
		return r.base.Open(r.oldPaths[version.SHA256])
	}
	return object, err
}

// Accept moves the baseline to the review's new versions, but for the changes
// at the given paths, and discards the review.
func (r *Review) Accept(ctx context.Context, except []api.Text) error {
	b, err := r.copy.loadBaseline()
	if err != nil {
		return err
	}
	return r.moveBaseline(ctx, b, newPathSet(except))
}

func (r *Review) moveBaseline(ctx context.Context, b *baseline, except pathSet) error {
	objects := r.copy.statePath(objectsName)
	if err := os.MkdirAll(objects, 0o700); err != nil {
		return err
	}
	stored, written := b.objects(), []string{objects}
	for _, change := range r.Files {
		if except[string(change.Path)] {
			continue
		}
		if change.Status == api.Renamed {
			b.move(change.OldPath, change.Old, nil)
			change.Old = nil
		}
		if !b.move(change.Path, change.Old, change.New) || change.New == nil || stored[change.New.SHA256] {
			continue
		}
		name := filepath.Join(objects, change.New.SHA256)
		if err := r.storeObject(ctx, name, change.New); err != nil {
			return fmt.Errorf("recording %s: %w", change.Path, err)
		}
		stored[change.New.SHA256], written = true, append(written, name)
	}
	if err := durable.Flush(written...); err != nil {
		return err
	}
	if err := r.copy.saveBaseline(b); err != nil {
		return err
	}
	r.copy.dropObjects(b.objects())
	return r.copy.DiscardReview(r.ID)
}

func (r *Review) storeObject(ctx context.Context, name string, version *api.FileVersion) error {
	from, err := r.Open(version)
	if err != nil {
		return err
	}
	defer from.Close()
	// The rename keeps a half-written object from being taken for content that the base has too.
	file, err := os.Create(name + ".new")
	if err != nil {
		return err
	}
	to := &content.SparseWriter{File: file}
	if err := errors.Join(content.Copy(ctx, to, from, version), to.Finish(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return os.Rename(file.Name(), name)
}
