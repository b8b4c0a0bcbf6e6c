//go:build linux

package hostimage

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// layerVersion starts each layer's name. It changes when the same nodes would be written differently.
const layerVersion = "v1"

// node is a file, folder, link or whiteout (S_IFCHR) in the layer.
type node struct {
	Mode    uint32 // as in st_mode
	Owner   uint32 // user and group
	Content string // or a link's target
}

// storeLayer returns the folder that holds nodes, and writes it if it is new.
func storeLayer(cacheDir string, nodes map[string]node) (string, error) {
	paths := slices.Sorted(maps.Keys(nodes))
	var listing []byte
	for _, path := range paths {
		n := nodes[path]
		listing = fmt.Appendf(listing, "%q %o %d %q\n", path, n.Mode, n.Owner, n.Content)
	}
	sum := sha256.Sum256(listing)
	dir := filepath.Join(cacheDir, fmt.Sprintf("%s-%x", layerVersion, sum[:16]))
	if _, err := os.Lstat(dir); err == nil {
		return dir, nil
	}
	if err := os.MkdirAll(cacheDir, 0o700); err != nil {
		return "", err
	}
	draft, err := os.MkdirTemp(cacheDir, "draft-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(draft) }()
	if err := writeLayer(draft, paths, nodes); err != nil {
		return "", err
	}
	// A rival that got there first wrote the same.
	if err := os.Rename(draft, dir); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	return dir, nil
}

func writeLayer(dir string, paths []string, nodes map[string]node) error {
	if err := os.Chmod(dir, 0o755); err != nil {
		return err
	}
	for _, path := range paths {
		err := writeNode(filepath.Join(dir, path), nodes[path])
		if errors.Is(err, unix.ENOTSUP) || errors.Is(err, unix.EPERM) {
			return api.Errorf(api.Unsupported, "the file system of %s cannot hold a layer: %w", filepath.Dir(dir), err).
				WithHint("Set PADDOCK_HOME to a folder on ext4, XFS or Btrfs.")
		}
		if err != nil {
			return fmt.Errorf("writing %s: %w", path, err)
		}
	}
	// A layer is trusted by its name, so it must not come back from a power cut with empty files.
	for _, path := range paths {
		if nodes[path].Mode&unix.S_IFMT == unix.S_IFREG {
			if err := withFile(filepath.Join(dir, path), (*os.File).Sync); err != nil {
				return err
			}
		}
	}
	return nil
}

func writeNode(path string, n node) error {
	var err error
	switch n.Mode & unix.S_IFMT {
	case unix.S_IFCHR:
		return layer.Whiteout(unix.AT_FDCWD, path)
	case unix.S_IFLNK:
		return os.Symlink(n.Content, path)
	case unix.S_IFDIR:
		err = os.Mkdir(path, 0o700)
	default:
		err = os.WriteFile(path, []byte(n.Content), 0o600)
	}
	if err != nil {
		return err
	}
	return withFile(path, func(f *os.File) error {
		return layer.SetAttr(int(f.Fd()), layer.Attr{UID: n.Owner, GID: n.Owner, Mode: n.Mode}, 0)
	})
}

func withFile(path string, use func(*os.File) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(use(f), f.Close())
}
