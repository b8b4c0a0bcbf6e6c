package tarcopy

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// folderStack holds open the folders from the base down to the one being filled.
// Going down one checked name at a time keeps every link out of a path: os.Root
// alone would follow those that stay inside, such as one into .git.
type folderStack []*folder

type folder struct {
	name string
	root *os.Root
	made bool
	// mode and modified are set on leaving a folder that was made, since it may be read-only.
	mode     fs.FileMode
	modified time.Time
}

// add enters a folder that the stream names. One that exists keeps its own mode.
func (s *folderStack) add(parts []string, mode fs.FileMode, modified time.Time) error {
	if _, err := s.enter(parts); err != nil {
		return err
	}
	last := (*s)[len(*s)-1]
	last.mode, last.modified = mode, modified
	return nil
}

// enter returns the folder at parts, which it makes if need be.
func (s *folderStack) enter(parts []string) (*os.Root, error) {
	shared := 0
	for shared < len(parts) && shared+1 < len(*s) && (*s)[shared+1].name == parts[shared] {
		shared++
	}
	if err := s.leaveTo(shared + 1); err != nil {
		return nil, err
	}
	for _, name := range parts[shared:] {
		child, err := descend((*s)[len(*s)-1].root, name)
		if err != nil {
			return nil, err
		}
		*s = append(*s, child)
	}
	return (*s)[len(*s)-1].root, nil
}

func descend(parent *os.Root, name string) (*folder, error) {
	err := parent.Mkdir(name, 0o700)
	child := &folder{name: name, made: err == nil, mode: 0o755}
	if !child.made {
		info, statErr := parent.Lstat(name)
		if statErr != nil {
			return nil, err
		}
		if !info.IsDir() {
			return nil, api.Errorf(api.Conflict, "%s is a file or a link, and a folder cannot replace it", filepath.Join(parent.Name(), name))
		}
	}
	child.root, err = parent.OpenRoot(name)
	return child, err
}

func (s *folderStack) leaveTo(depth int) (err error) {
	for len(*s) > depth {
		last := (*s)[len(*s)-1]
		*s = (*s)[:len(*s)-1]
		if last.made {
			parent := (*s)[len(*s)-1].root
			err = errors.Join(err, parent.Chtimes(last.name, last.modified, last.modified), parent.Chmod(last.name, last.mode))
		}
		_ = last.root.Close()
	}
	return err
}

func (s *folderStack) close() error { return s.leaveTo(0) }
