//go:build linux

package volume

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/durable"
	"github.com/paddock-sandbox/paddock/internal/layer"
	"github.com/paddock-sandbox/paddock/internal/snapfile"
)

// Pack writes a volume that nothing is changing, and returns its checksum.
func (s *Store) Pack(ctx context.Context, name string, to io.Writer) (sum string, _ error) {
	dir, _, err := s.Locate(name)
	if err != nil {
		return "", err
	}
	w, err := snapfile.NewWriter(ctx, to)
	if err != nil {
		return "", err
	}
	if err = w.Layer(layer.Source{Path: dir, Owner: api.DefaultUID}); err == nil {
		err = w.Finish()
	}
	return w.Sum(), err
}

// Unpack reads what Pack wrote. Once that is whole and on disk, it takes the place of any volume of that name.
func (s *Store) Unpack(ctx context.Context, name, sum string, from io.Reader) error {
	var room unix.Statfs_t
	scratch, err := os.MkdirTemp(filepath.Join(s.dir, scratchDir), "")
	if err := errors.Join(err, unix.Statfs(s.dir, &room)); err != nil {
		return err
	}
	defer func() { _ = layer.RemoveAll(scratch) }()
	r, err := snapfile.NewReader(ctx, from, int64(room.Bavail)*room.Bsize/10*9)
	if err != nil {
		return err
	}
	defer r.Close()
	draft := filepath.Join(scratch, "new")
	if err = r.Layer(layer.Source{Path: draft, Owner: api.DefaultUID}); err == nil {
		err = r.Finish()
	}
	if err != nil {
		return err
	} else if r.Sum() != sum || !validName.MatchString(name) {
		return snapfile.Damaged("it is not the volume that was written")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := os.Rename(filepath.Join(s.dir, name), filepath.Join(scratch, "old")); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := os.Rename(draft, filepath.Join(s.dir, name)); err != nil {
		return err
	}
	return durable.FlushAll(s.dir)
}

// Names lists the volumes without measuring them.
func (s *Store) Names() (names []string) {
	entries, _ := os.ReadDir(s.dir) // Open has made it
	for _, entry := range entries {
		if validName.MatchString(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names
}
