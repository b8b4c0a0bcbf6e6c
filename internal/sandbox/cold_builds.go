//go:build linux

package sandbox

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/durable"
	"github.com/paddock-sandbox/paddock/internal/snapfile"
)

// A save needs the programs that wrote it, which an upgraded node may never have had. They go through
// the bucket only in a cluster, whose store vouches for their checksum: no program is run on the bucket's word.

var buildSums sync.Map // by folder, which never changes

func packBuild(ctx context.Context, dir string, to io.Writer) (sum string, err error) {
	names, err := filesIn(dir)
	if err != nil {
		return "", err
	}
	w, err := snapfile.NewWriter(ctx, to)
	if err != nil {
		return "", err
	}
	err = w.Value(names)
	for i := 0; err == nil && i < len(names); i++ {
		err = w.File(filepath.Join(dir, names[i]))
	}
	if err == nil {
		err = w.Finish()
	}
	return w.Sum(), err
}

func (m *Manager) publishBuild(ctx context.Context, dir string) (string, error) {
	sum, known := buildSums.Load(dir)
	if !known {
		var err error
		if sum, err = packBuild(ctx, dir, io.Discard); err != nil {
			return "", err
		}
		buildSums.Store(dir, sum)
	}
	return sum.(string), m.publishOnce(ctx, "builds/"+sum.(string), func(to io.Writer) error {
		_, err := packBuild(ctx, dir, to)
		return err
	})
}

// fetchBuild gets the programs for the save that b has just been given, unless they are here.
func (m *Manager) fetchBuild(ctx context.Context, b *box, rec record) error {
	keeper, ok := m.Drivers[rec.Isolation].(driver.Keeper)
	if !ok || !m.Clustered || !rec.Memory || rec.Archive.BuildSHA256 == "" {
		return nil
	}
	dir, err := keeper.BuildOfSave(b.memoryDir())
	if _, missing := os.Stat(dir); err != nil || missing == nil {
		return err
	}
	staged := filepath.Join(b.dir, "build")
	defer os.RemoveAll(staged)
	if err := errors.Join(os.Mkdir(staged, 0o700), os.MkdirAll(filepath.Dir(dir), 0o700)); err != nil {
		return err
	}
	err = m.fetchPublished(ctx, "builds/"+rec.Archive.BuildSHA256, func(from io.Reader) error {
		return unpackBuild(ctx, from, staged, rec.Archive.BuildSHA256)
	})
	if err == nil {
		err = os.Rename(staged, dir)
	}
	if errors.Is(err, os.ErrExist) { // another wake was quicker
		return nil
	}
	return err
}

func unpackBuild(ctx context.Context, from io.Reader, dir, sum string) error {
	const maxBuildBytes = 2 << 30
	r, err := snapfile.NewReader(ctx, from, maxBuildBytes)
	if err != nil {
		return err
	}
	defer r.Close()
	var names []string
	if _, err := r.Value(&names); err != nil {
		return err
	}
	if len(names) > maxMemoryFiles || slices.ContainsFunc(names, func(name string) bool { return !memoryFileName.MatchString(name) }) {
		return snapfile.Damaged("it does not list programs")
	}
	for _, name := range names {
		if _, err := r.File(filepath.Join(dir, name)); err != nil {
			return err
		}
		if err := os.Chmod(filepath.Join(dir, name), 0o755); err != nil {
			return err
		}
	}
	if err := r.Finish(); err != nil {
		return err
	}
	if r.Sum() != sum {
		return api.Errorf(api.Invalid, "the programs in the bucket are not those that saved it")
	}
	return durable.FlushAll(dir)
}
