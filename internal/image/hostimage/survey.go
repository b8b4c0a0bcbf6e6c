//go:build linux

package hostimage

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	maxLinkHops = 40
	// clockTick covers the coarse clock of file times: a file changed this
	// recently could change again and keep its time.
	clockTick = 20 * time.Millisecond
)

// survey reads the host's files and notes the state of each, so that one lstat
// apiece tells whether a plan made from them still holds.
type survey struct {
	root   string
	stamps map[string]stamp // by path on the host
}

// stamp is a file's state. It is zero for a missing file.
type stamp struct {
	mode    uint32
	inode   uint64
	changed int64
	// read marks a file or folder whose content matters, and so its time.
	read bool
}

func newSurvey(root string) *survey { return &survey{root: root, stamps: map[string]stamp{}} }

func stampOf(hostPath string) stamp {
	var st unix.Stat_t
	if unix.Lstat(hostPath, &st) != nil {
		return stamp{}
	}
	return stamp{mode: st.Mode, inode: st.Ino, changed: st.Ctim.Nano()}
}

func (s *survey) unchanged() bool {
	for hostPath, old := range s.stamps {
		now := stampOf(hostPath)
		if now.mode != old.mode || now.inode != old.inode || old.read && now.changed != old.changed {
			return false
		}
	}
	return true
}

func (s *survey) hostPath(path string) string { return filepath.Join(s.root, path) }

func (s *survey) note(hostPath string) stamp {
	st, ok := s.stamps[hostPath]
	if !ok {
		st = stampOf(hostPath)
		s.stamps[hostPath] = st
	}
	return st
}

// noteRead notes that path's content is about to be used, and returns its host path.
func (s *survey) noteRead(path string) string {
	hostPath := s.hostPath(path)
	st := s.note(hostPath)
	st.read = true
	if time.Since(time.Unix(0, st.changed)) < clockTick {
		st.changed = -1
	}
	s.stamps[hostPath] = st
	return hostPath
}

// mode is path's st_mode, or 0 if it is missing.
func (s *survey) mode(path string) uint32 { return s.note(s.hostPath(path)).mode }

func (s *survey) exists(path string) bool { return s.mode(path) != 0 }
func (s *survey) isDir(path string) bool  { return s.mode(path)&unix.S_IFMT == unix.S_IFDIR }
func (s *survey) isFile(path string) bool { return s.mode(path)&unix.S_IFMT == unix.S_IFREG }
func (s *survey) isLink(path string) bool { return s.mode(path)&unix.S_IFMT == unix.S_IFLNK }

func (s *survey) list(dir string) []fs.DirEntry {
	if !s.isDir(dir) {
		return nil
	}
	entries, _ := os.ReadDir(s.noteRead(dir))
	return entries
}

// head returns the start of a regular file.
func (s *survey) head(path string, limit int64) []byte {
	if !s.isFile(path) {
		return nil
	}
	f, err := os.OpenFile(s.noteRead(path), os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer func() { _ = f.Close() }()
	content, _ := io.ReadAll(io.LimitReader(f, limit))
	return content
}

// glob expands the wildcards of pattern below dir. A name without one is
// returned whether or not it exists.
func (s *survey) glob(dir, pattern string) []string {
	found := []string{dir}
	for part := range strings.SplitSeq(strings.Trim(pattern, "/"), "/") {
		var next []string
		for _, parent := range found {
			if !strings.ContainsAny(part, "*?[") {
				next = append(next, filepath.Join(parent, part))
				continue
			}
			for _, entry := range s.list(s.resolve(parent).real) {
				if ok, _ := filepath.Match(part, entry.Name()); ok {
					next = append(next, filepath.Join(parent, entry.Name()))
				}
			}
		}
		found = next
	}
	return found
}

type link struct{ path, target string }

// route is where a path leads, and the links on the way.
type route struct {
	real  string // free of links; empty if they loop
	links []link
}

// resolve follows path's links. The end need not exist.
func (s *survey) resolve(path string) route {
	r := route{real: "/"}
	rest := strings.Split(path, "/")
	for len(rest) > 0 {
		next := filepath.Join(r.real, rest[0])
		rest = rest[1:]
		if !s.isLink(next) {
			r.real = next
			continue
		}
		target, err := os.Readlink(s.noteRead(next))
		if err != nil || len(r.links) > maxLinkHops {
			return route{}
		}
		r.links = append(r.links, link{next, target})
		if len(rest) > 0 && madeUpDirs[next] != (dirSpec{}) {
			// The guest has a real folder here (/home, say), so the link moves one level down.
			r.links = append(r.links, link{filepath.Join(next, rest[0]), filepath.Join(absolute(r.real, target), rest[0])})
		}
		if filepath.IsAbs(target) {
			r.real = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return r
}

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// within reports whether path is dir or lies below it. Both are clean.
func within(path, dir string) bool {
	return path == dir || dir == "/" || dir != "" && strings.HasPrefix(path, dir) && path[len(dir)] == '/'
}
