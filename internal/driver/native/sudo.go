//go:build linux

package native

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/durable"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// The host's root has no id in a guest, which keeps its private files closed. So
// for the host image, a layer gives the guest's root what it must own: sudo, which
// checks that, and the folders to which programs are added.

const sudoProgram = "/usr/bin/sudo"

var (
	sudoParts   = []string{sudoProgram, "/usr/libexec/sudo/*", "/usr/lib/sudo/*"}
	rootFolders = strings.Fields(`/usr /usr/bin /usr/sbin /usr/lib /usr/share /usr/include /usr/local
		/usr/local/bin /usr/local/sbin /usr/local/lib /usr/local/share /usr/local/include /usr/local/etc`)
)

// rootsLayer returns that layer, which is made anew when the host's sudo changes.
func (d Driver) rootsLayer() (string, error) {
	var sudo unix.Stat_t
	_ = unix.Stat(sudoProgram, &sudo) // a host need not have it
	dir := filepath.Join(d.State, "host", fmt.Sprintf("v1-%d-%d", sudo.Ino, sudo.Ctim.Nano()))
	if exists(dir) {
		return dir, nil
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return "", err
	}
	draft, err := os.MkdirTemp(filepath.Dir(dir), draftPrefix)
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(draft)
	names := slices.Clone(rootFolders)
	for _, pattern := range sudoParts {
		found, _ := filepath.Glob(pattern)
		names = append(names, found...)
	}
	for _, name := range names {
		if err := copyPublic(name, draft+name); err != nil {
			return "", fmt.Errorf("copying the host's %s: %w", name, err)
		}
	}
	// A rival that got there first wrote the same.
	if err := os.Rename(draft, dir); err != nil && !errors.Is(err, os.ErrExist) {
		return "", err
	}
	return dir, nil
}

// copyPublic copies a file, link or empty folder, if all may read it and no link leads to it.
func copyPublic(from, to string) error {
	var st unix.Stat_t
	if parent, _ := filepath.EvalSymlinks(filepath.Dir(from)); parent != filepath.Dir(from) || unix.Lstat(from, &st) != nil || st.Mode&unix.S_IROTH == 0 {
		return nil
	}
	attr := layer.Attr{Mode: st.Mode}
	if attr.IsDir() {
		return os.MkdirAll(to, 0o755)
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	if attr.IsSymlink() {
		target, err := os.Readlink(from)
		return errors.Join(err, os.Symlink(target, to))
	}
	content, err := os.ReadFile(from)
	if errors.Is(err, fs.ErrPermission) {
		return nil
	}
	fd, makeErr := layer.Make(unix.AT_FDCWD, to, attr, "", 0)
	if makeErr != nil {
		return makeErr
	}
	file := os.NewFile(uintptr(fd), to)
	_, writeErr := file.Write(content)
	return errors.Join(err, writeErr, file.Close(), durable.Flush(to))
}
