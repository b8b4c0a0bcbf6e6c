//go:build linux

package guest

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

// describer makes entries. It reads the names of users and groups once.
type describer struct {
	prefix        string
	users, groups func() map[uint32]string
}

func newDescriber(attributePrefix string) *describer {
	return &describer{prefix: attributePrefix, users: namesIn("/etc/passwd"), groups: namesIn("/etc/group")}
}

func namesIn(database string) func() map[uint32]string {
	return sync.OnceValue(func() map[uint32]string {
		names := map[uint32]string{}
		for _, record := range records(readDatabase(database), 3) {
			if id, ok := parseID(record[2]); ok && names[id] == "" {
				names[id] = record[0]
			}
		}
		return names
	})
}

func (d *describer) entry(path string) (*wire.Entry, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return nil, err
	}
	entry := &wire.Entry{Path: path, Size: info.Size(), Mode: uint32(info.Mode()), Modified: modified(info), Attributes: d.attributes(path)}
	if status, ok := info.Sys().(*syscall.Stat_t); ok {
		entry.Owner = cmp.Or(d.users()[status.Uid], strconv.Itoa(int(status.Uid)))
		entry.Group = cmp.Or(d.groups()[status.Gid], strconv.Itoa(int(status.Gid)))
	}
	if info.Mode()&fs.ModeSymlink != 0 {
		if entry.Target, err = filepath.EvalSymlinks(path); err != nil {
			entry.Target, _ = os.Readlink(path) // it leads nowhere
		} else if target, err := os.Stat(path); err == nil {
			entry.TargetMode = new(uint32(target.Mode()))
		}
	}
	return entry, nil
}

// modified keeps to the years that JSON can hold.
func modified(info fs.FileInfo) time.Time {
	if when := info.ModTime().UTC(); when.Year() >= 1 && when.Year() <= 9999 {
		return when
	}
	return time.Unix(0, 0).UTC()
}

// sized calls get once for the size and once for the bytes. A failure reads as empty.
func sized(get func([]byte) (int, error)) string {
	size, err := get(nil)
	if err != nil || size == 0 {
		return ""
	}
	data := make([]byte, size)
	if size, err = get(data); err != nil {
		return ""
	}
	return string(data[:size])
}

func (d *describer) attributes(path string) map[string]string {
	if d.prefix == "" {
		return nil
	}
	found := map[string]string{}
	for name := range strings.SplitSeq(sized(func(into []byte) (int, error) { return unix.Listxattr(path, into) }), "\x00") {
		if key, ok := strings.CutPrefix(name, d.prefix); ok {
			found[key] = sized(func(into []byte) (int, error) { return unix.Getxattr(path, name, into) })
		}
	}
	return found
}

func (d *describer) replaceAttributes(path string, attributes map[string]string) error {
	for key, value := range attributes {
		if err := unix.Setxattr(path, d.prefix+key, []byte(value), 0); err != nil {
			return fmt.Errorf("setting the attribute %s of %s: %w", d.prefix+key, path, err)
		}
	}
	for key := range d.attributes(path) {
		if _, keep := attributes[key]; !keep {
			if err := unix.Removexattr(path, d.prefix+key); err != nil {
				return fmt.Errorf("removing the attribute %s of %s: %w", d.prefix+key, path, err)
			}
		}
	}
	return nil
}
