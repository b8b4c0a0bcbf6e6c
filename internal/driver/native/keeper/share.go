//go:build linux

package keeper

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/dotgit"
)

// A share is a bind mount, and its rules are further mounts. A mount can cover a
// name, but cannot keep one from being made, as "commondir" would have to be in a
// git directory. So git directories are read-only as a whole, and so is the
// folder of a reserved name.

func (t *tree) mountShares() error {
	shares := slices.Clone(t.config.Shares)
	slices.SortStableFunc(shares, func(a, b Share) int { return cmp.Compare(len(a.Target), len(b.Target)) })
	for _, share := range shares {
		if err := t.mountShare(share); err != nil {
			return fmt.Errorf("sharing %s: %w", share.Source, err)
		}
	}
	return nil
}

// guards are the paths of a share that are covered. Closed ones are read-only.
type guards struct {
	closed, hidden, shadowed []string
	replaced                 map[string]api.Replacement
}

func (t *tree) mountShare(share Share) error {
	source := t.sources[share.From]
	var st unix.Stat_t
	if err := unix.Fstat(source, &st); err != nil || st.Mode&unix.S_IFMT != unix.S_IFDIR && st.Mode&unix.S_IFMT != unix.S_IFREG {
		return errors.New("it is neither a file nor a folder")
	}
	place, err := t.keep(makePlace(t.root, string(share.Target), isDir(source)))
	if err != nil {
		return err
	}
	isVolume := share.VolumeBytes > 0
	attributes := uint64(writable)
	if !share.Writable || !isVolume && (share.GitDir || dotgit.IsName(path.Base(string(share.Source)))) {
		attributes = readOnly
	}
	var g guards
	if !isVolume && isDir(source) {
		if g, err = findGuards(source, share.Share, attributes == writable); err != nil {
			return err
		}
	}
	if attributes == writable {
		if err := g.reserve(source, share.Reserved); err != nil {
			return err
		}
	}
	if ways := g.ways(); attributes == writable && len(ways) > 0 {
		if place, err = t.pin(source, place, ways); err != nil {
			return err
		}
	}
	mount, err := t.keep(bind(source, place, attributes))
	if err != nil {
		return err
	}
	if isVolume && share.Writable {
		folder, err := unix.Openat(source, ".", unix.O_RDONLY|unix.O_CLOEXEC, 0)
		t.watches = append(t.watches, &diskWatch{folders: []int{folder}, limit: share.VolumeBytes, volume: string(share.Target)})
		return err
	}
	return t.guard(mount, g)
}

// findGuards adds to a share's own rules the sockets, pipes and git directories that it has now.
func findGuards(source int, share api.Share, canWrite bool) (guards, error) {
	g := guards{replaced: map[string]api.Replacement{}}
	covered := map[string]bool{}
	for i, text := range slices.Concat(share.Hidden, share.Shadowed) {
		name := path.Clean(string(text))
		if covered[name] {
			continue
		}
		if covered[name] = true; canWrite && i >= len(share.Hidden) {
			g.shadowed = append(g.shadowed, name)
		} else {
			g.hidden = append(g.hidden, name)
		}
	}
	for _, r := range share.Replaced {
		g.replaced[path.Clean(string(r.Path))] = r
	}
	var search func(folder string, inGit bool) error
	search = func(folder string, inGit bool) error {
		entries, err := listBelow(source, folder)
		switch {
		case err == nil, !canWrite, inGit, isGone(err), errors.Is(err, unix.ENAMETOOLONG): // no git works that deep
		case errors.Is(err, fs.ErrPermission) && folder != ".":
			// An earlier guest may have closed it to hide a git directory from this search, and this one could open it again.
			g.closed = append(g.closed, folder)
		default:
			return fmt.Errorf("cannot list %.200q, to guard the git directories in it: %w", folder, err)
		}
		for _, entry := range entries {
			name := path.Join(folder, entry.Name())
			if covered[name] {
				continue
			}
			isGit := canWrite && !inGit && dotgit.IsName(entry.Name())
			if isGit {
				g.closed = append(g.closed, name)
			}
			if entry.IsDir() {
				if err := search(name, inGit || isGit); err != nil {
					return err
				}
			} else if entry.Type()&(fs.ModeSocket|fs.ModeNamedPipe) != 0 {
				g.hidden = append(g.hidden, name)
			}
		}
		return nil
	}
	err := search(".", false)
	return g, err
}

// reserve closes the nearest folder of each name that is missing.
func (g *guards) reserve(source int, names []api.Text) error {
	for _, text := range names {
		name := path.Join(".", path.Join("/", string(text)))
		nearest := name
		for ; nearest != "."; nearest = path.Dir(nearest) {
			if fd, err := openBelow(source, nearest); err == nil {
				closeFD(fd)
				break
			}
		}
		if nearest == "." {
			return fmt.Errorf("your git would obey %q, which this tier cannot keep a sandbox from making: make it yourself, even empty, or use --isolation gvisor", name)
		}
		if nearest != name && !slices.Contains(g.closed, nearest) {
			g.closed = append(g.closed, nearest)
		}
	}
	return nil
}

// listBelow fails for a folder that cannot be both read and entered.
func listBelow(dirfd int, name string) ([]fs.DirEntry, error) {
	how := &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(dirfd, name+"/.", how)
	if err != nil {
		return nil, err
	}
	folder := os.NewFile(uintptr(fd), fdPath(fd))
	defer folder.Close()
	return folder.ReadDir(-1)
}

func isGone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// ways returns the folders that lead to a guard, each before its parent.
func (g guards) ways() []string {
	folders := map[string]bool{}
	for _, name := range slices.Concat(g.closed, g.hidden, g.shadowed, slices.Collect(maps.Keys(g.replaced))) {
		for name = path.Dir(name); name != "." && name != "/"; name = path.Dir(name) {
			folders[name] = true
		}
	}
	return slices.SortedFunc(maps.Keys(folders), func(a, b string) int { return cmp.Compare(len(b), len(a)) })
}

// pin keeps folders from being renamed, which would take a secret out of its rule's
// reach at the next start. They become mount points in a copy of the share that
// is itself then covered, so files still move freely between them. It returns that copy.
func (t *tree) pin(source, place int, folders []string) (int, error) {
	under, err := t.keep(bind(source, place, readOnly))
	if err != nil {
		return -1, err
	}
	empty, err := t.newPlace(t.stage, true)
	if err != nil {
		return -1, err
	}
	return under, eachPresent(under, folders, func(_ string, fd int) error {
		if !isDir(fd) {
			return nil
		}
		return cover(empty, fd, readOnly)
	})
}

func eachPresent(dirfd int, names []string, use func(name string, fd int) error) error {
	for _, name := range names {
		fd, err := openBelow(dirfd, name)
		if isGone(err) {
			continue
		}
		if err == nil {
			err = use(name, fd)
			closeFD(fd)
		}
		if err != nil {
			return fmt.Errorf("guarding %q: %w", name, err)
		}
	}
	return nil
}

func (t *tree) guard(mount int, g guards) error {
	coverWithNew := func(home, place int, attributes uint64, prepare func(fd int) error) error {
		fd, err := makePlace(home, t.newName(), isDir(place))
		if err != nil {
			return err
		}
		defer closeFD(fd)
		if prepare != nil {
			err = prepare(fd)
		}
		return errors.Join(err, cover(fd, place, attributes))
	}
	return errors.Join(
		eachPresent(mount, g.closed, func(_ string, fd int) error { return cover(fd, fd, readOnly) }),
		eachPresent(mount, slices.Collect(maps.Keys(g.replaced)), func(name string, fd int) error {
			return coverWithNew(t.stage, fd, readOnly, func(file int) error { return writeReplacement(file, g.replaced[name]) })
		}),
		eachPresent(mount, g.shadowed, func(_ string, fd int) error { return coverWithNew(t.scratch, fd, writable, nil) }),
		eachPresent(mount, g.hidden, func(_ string, fd int) error { return coverWithNew(t.stage, fd, readOnly, nil) }))
}

func writeReplacement(file int, r api.Replacement) error {
	err := os.WriteFile(fdPath(file), r.Content, 0)
	if err == nil && r.Executable {
		err = os.Chmod(fdPath(file), 0o755)
	}
	return err
}
