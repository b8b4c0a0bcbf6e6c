//go:build linux

package workspace

import (
	"context"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/content"
)

// maxAttempts is how often a file that is changing underfoot is read.
const maxAttempts = 3

// checkSizes refuses before anything is read.
func checkSizes(changes []api.Change) error {
	var total int64
	for _, change := range changes {
		if change.New == nil {
			continue
		}
		if err := checkSize(change.Path, change.New.Size, total); err != nil {
			return err
		}
		total += change.New.Size
	}
	return nil
}

func checkSize(path api.Text, size, before int64) error {
	if size > limits.fileBytes {
		return overLimit("%s is %s, and a changed file may be %s", path, humanize.IBytes(uint64(size)), humanize.IBytes(uint64(limits.fileBytes)))
	}
	if before+size > limits.totalBytes {
		return overLimit("the changed files are more than %s together", humanize.IBytes(uint64(limits.totalBytes)))
	}
	return nil
}

// fillPack gives each change its digests. The new version is the one that it
// packs, whatever the scan saw a moment ago.
func (r *Review) fillPack(ctx context.Context, tree *treeReader) error {
	pack := &content.SparseWriter{File: r.pack}
	kept := r.Files[:0]
	for _, scanned := range r.Files {
		from, err := r.digestOld(ctx, scanned)
		if err != nil {
			return fmt.Errorf("reading the original of %s: %w", scanned.Path, err)
		}
		var to *api.FileVersion
		if scanned.New != nil {
			if to, err = r.packFile(ctx, pack, tree, scanned.Path); err != nil {
				return err
			}
		}
		if !from.Equal(to) {
			change := api.NewChange(string(scanned.Path), from, to)
			change.Excluded = scanned.Excluded
			kept = append(kept, change)
		}
	}
	r.Files = kept
	return pack.Finish()
}

func (r *Review) digestOld(ctx context.Context, change api.Change) (*api.FileVersion, error) {
	if change.Old == nil || change.Old.SHA256 != "" {
		return change.Old, nil
	}
	was, err := r.base.find(string(change.Path))
	if err != nil {
		return nil, err
	}
	return was.digest(ctx, io.Discard)
}

// packFile returns nil if the file has gone. Of one that never holds still, it packs the last reading.
func (r *Review) packFile(ctx context.Context, pack *content.SparseWriter, tree *treeReader, path api.Text) (*api.FileVersion, error) {
	start := pack.Offset
	for attempt := 1; ; attempt++ {
		file, err := tree.find(string(path))
		if file.version() == nil {
			return nil, err
		}
		if err := checkSize(path, file.version().Size, start); err != nil {
			return nil, err
		}
		version, err := file.digest(ctx, pack)
		if err != nil && (!isGone(err) || attempt == maxAttempts) {
			return nil, fmt.Errorf("reading %s: %w", path, err)
		}
		if again, _ := tree.find(string(path)); err == nil && (again.sameState(file) || attempt == maxAttempts) {
			r.offsets[version.SHA256] = start
			return version, nil
		}
		if err := pack.Rewind(start); err != nil {
			return nil, err
		}
	}
}
