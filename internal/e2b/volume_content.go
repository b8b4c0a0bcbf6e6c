//go:build linux

package e2b

import (
	"cmp"
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/disk"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

const (
	maxListedEntries = 100_000
	maxListedBytes   = 32 << 20
	maxListDepth     = 100
	maxPathBytes     = 4096
)

// content is one path of a volume. Guests write there, so all goes through root.
type content struct {
	*query
	root *os.Root
	// name is the path within root, which is "." for root itself.
	name string
	// dir and capacity are the volume's, as the daemon has them.
	dir      string
	capacity int64
}

type entryStat struct {
	Name   string    `json:"name"`
	Path   string    `json:"path"`
	Type   string    `json:"type"`
	Size   int64     `json:"size"`
	Mode   uint32    `json:"mode"`
	UID    int       `json:"uid"`
	GID    int       `json:"gid"`
	Atime  time.Time `json:"atime"`
	Mtime  time.Time `json:"mtime"`
	Ctime  time.Time `json:"ctime"`
	Target string    `json:"target,omitempty"`
}

func (s *Server) volumeContentRoutes() map[string]handler {
	making := []string{"uid", "gid", "mode", "force"}
	return map[string]handler{
		"GET /volumecontent/{volume}/dir":     s.inVolume(content.list, "depth"),
		"POST /volumecontent/{volume}/dir":    s.inVolume(content.makeDir, making...),
		"GET /volumecontent/{volume}/path":    s.inVolume(content.inspect),
		"PATCH /volumecontent/{volume}/path":  s.inVolume(content.update),
		"DELETE /volumecontent/{volume}/path": s.inVolume(content.remove),
		"GET /volumecontent/{volume}/file":    s.inVolume(content.read),
		"PUT /volumecontent/{volume}/file":    s.inVolume(content.write, making...),
	}
}

// bearersVolume does not say whether a volume with that id exists.
func (s *Server) bearersVolume(r *http.Request) (*volume, error) {
	_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	for _, team := range s.catalog.teams() {
		if v, err := s.catalog.of(team).volume(r.PathValue("volume")); err == nil && sameToken(v.Token, token) {
			audit.Credit(r.Context(), team, "")
			return v, nil
		}
	}
	return nil, errUnauthorized
}

func (s *Server) inVolume(route func(content, http.ResponseWriter, *http.Request) error, parameters ...string) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		v, err := s.bearersVolume(r)
		if err != nil {
			return err
		}
		c := content{query: readQuery(r, append([]string{"path"}, parameters...)...)}
		if given := c.text("path"); given == "" || len(given) > maxPathBytes || strings.Count(given, "/") >= disk.MaxDepth {
			c.fail("path", "a path of up to 4096 bytes")
		}
		if c.dir, c.capacity, err = s.Sandboxes.Volumes.Locate(v.stored()); cmp.Or(c.err, err) != nil {
			return cmp.Or(c.err, err)
		}
		if c.root, err = os.OpenRoot(disk.VolumeFiles(c.dir)); err != nil {
			return err
		}
		defer c.root.Close()
		c.name = cmp.Or(path.Clean("/" + c.text("path"))[1:], ".")
		return c.explain(route(c, w, r))
	}
}

// explain leaves out the host's paths.
func (c content) explain(err error) error {
	if _, known := errors.AsType[*api.Error](err); known || err == nil {
		return err
	}
	kind, reason := api.Invalid, "it leads out of the volume, or cannot be reached"
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		reason = errno.Error()
	}
	if errors.Is(err, fs.ErrNotExist) {
		kind = api.NotFound
	} else if errors.Is(err, fs.ErrExist) {
		kind = api.Conflict
	}
	return api.Errorf(kind, "%.300q: %s", path.Join("/", c.name), reason)
}

// timeOf keeps a time that a guest has set within what JSON can hold.
func timeOf(t syscall.Timespec) time.Time {
	const lastSecond = 253402300799
	seconds, nanoseconds := t.Unix()
	return time.Unix(min(max(seconds, 0), lastSecond), nanoseconds).UTC()
}

func (c content) stat(name string) (entryStat, error) {
	info, err := c.root.Lstat(name)
	if err != nil {
		return entryStat{}, err
	}
	host, whole := info.Sys().(*syscall.Stat_t), path.Join("/", name)
	entry := entryStat{
		Name: path.Base(whole), Path: whole, Type: "unknown", Size: info.Size(), Mode: uint32(info.Mode().Perm()),
		UID: api.DefaultUID, GID: api.DefaultUID, Atime: timeOf(host.Atim), Mtime: timeOf(host.Mtim), Ctime: timeOf(host.Ctim),
	}
	switch info.Mode().Type() {
	case 0:
		entry.Type = "file"
	case fs.ModeDir:
		entry.Type = "directory"
	case fs.ModeSymlink:
		entry.Type = "symlink"
		entry.Target, err = c.root.Readlink(name)
	}
	return entry, err
}

func (c content) answer(w http.ResponseWriter, status int) error {
	entry, err := c.stat(c.name)
	if err != nil {
		return err
	}
	return httpjson.Write(w, status, entry)
}

func (c content) inspect(w http.ResponseWriter, _ *http.Request) error {
	return c.answer(w, http.StatusOK)
}

func (c content) list(w http.ResponseWriter, _ *http.Request) error {
	depth := max(c.number("depth", 1, maxListDepth), 1)
	if c.err != nil {
		return c.err
	}
	var found listing
	if err := c.walk(&found, c.name, depth); err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, orEmpty(found.entries))
}

// listing counts each name as soon as it is read, for a guest chose how many there are, and how long.
type listing struct {
	entries      []entryStat
	names, bytes int
}

func (l *listing) check() error {
	if l.names > maxListedEntries || l.bytes > maxListedBytes {
		return api.Errorf(api.Invalid, "the listing has more than %d entries, or %d MiB of paths", maxListedEntries, maxListedBytes>>20).WithHint("List less at once.")
	}
	return nil
}

func (c content) walk(found *listing, name string, depth int64) error {
	dir, err := c.root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	names, _ := dir.Readdirnames(maxListedEntries + 1 - found.names) // an empty folder gives io.EOF
	dir.Close()
	slices.Sort(names)
	found.names += len(names)
	for _, child := range names {
		entry, err := c.stat(path.Join(name, child))
		found.bytes += len(entry.Path) + len(entry.Target)
		if err := found.check(); err != nil {
			return err
		}
		if err == nil {
			found.entries = append(found.entries, entry)
		}
		if entry.Type == "directory" && depth > 1 {
			err = c.walk(found, path.Join(name, child), depth-1)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) { // a sandbox may be removing files
			return err
		}
	}
	return nil
}

func (c content) read(w http.ResponseWriter, r *http.Request) error {
	file, err := c.root.OpenFile(c.name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return cmp.Or[error](err, api.Errorf(api.Invalid, "%.300q is not a file", "/"+c.name))
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	http.ServeContent(w, r, "", time.Time{}, file)
	return nil
}
