//go:build linux

package disk

import (
	"errors"
	"os"
	"path"
	"slices"
	"strconv"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// A shadow is the guest's own file or folder in the place of a hidden one, so
// that a build can make its target/ without seeing or touching the host's.
// Shadows are kept in the work folder of the top layer, which each start empties.

var shadowFolders atomic.Int64

// openShadows makes the folder for one share's shadows.
func openShadows(topFD int) (int, error) {
	name := path.Join(layer.WorkDir, "shadows-"+strconv.FormatInt(shadowFolders.Add(1), 10))
	if err := unix.Mkdirat(topFD, name, 0o700); err != nil && !errors.Is(err, unix.EEXIST) {
		return -1, os.NewSyscallError("mkdirat", err)
	}
	return unix.Openat(topFD, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// addShadows hides the shadowed paths, and lets a guest that may write make its own.
func (r *rule) addShadows(spec api.Share) {
	for i, name := range spec.Shadowed {
		shadowed := r.spelled(name)
		if spec.Writable && !shadowed.has(hidden) {
			shadowed.shadow = strconv.Itoa(i)
		}
		shadowed.marks |= hidden
	}
}

// shadowOf returns the name of the shadow for name, if it has one. Another spelling
// has none: the guest would take for saved a new file that is not.
func (p place) shadowOf(name string) string {
	if r := p.rule.child(fold(name)); r != nil && r.shadow != "" && r.spellings[0] == name {
		return r.shadow
	}
	return ""
}

// entry returns the host's folder and name for a name in this folder.
func (n *shareNode) entry(name string) (dirfd int, hostName string) {
	if shadow := n.place.shadowOf(name); shadow != "" {
		return n.share.shadows, shadow
	}
	return n.fd, name
}

// names returns the host's names in this folder, and those that may have a shadow.
func (n *shareNode) names() ([]string, error) {
	names, err := layer.Names(n.fd)
	if err != nil || n.place.rule == nil {
		return names, err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return n.place.shadowOf(name) != "" })
	for _, r := range n.place.rule.children {
		if r.shadow != "" {
			names = append(names, r.spellings[0])
		}
	}
	return names, nil
}

// hostPerm keeps shadows open to their owner, who has to remove them in the end.
func (p place) hostPerm(perm, kind uint32) uint32 {
	switch {
	case !p.inShadow:
		return perm
	case kind == unix.S_IFDIR:
		return perm | 0o700
	default:
		return perm | 0o400
	}
}
