package profile

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	maxCopyBytes = 64 << 20
	maxCopyFiles = 10_000
	maxCopyDepth = 16
	// linkDepth is how deep a link may lead anywhere: `skills` and `skills/mine` are
	// the user's own doing, but what is inside a skill may be a stranger's.
	linkDepth = 1
)

// bulkFolders are rebuilt where they are needed.
var bulkFolders = []string{".git", "node_modules", ".venv", "__pycache__", ".system"}

// file is one for the sandbox's home.
type file struct {
	path       string
	content    []byte
	executable bool
}

// copier reads the user's instructions and skills.
type copier struct {
	strip *stripper
	files []file
	bytes int64
	// withheld names the files that were left out or had a key removed.
	withheld []string
}

// add reads source, whose links may not leave the folder within.
func (c *copier) add(source, target, within string, depth int) error {
	real, err := filepath.EvalSymlinks(source)
	if errors.Is(err, fs.ErrNotExist) || depth > maxCopyDepth || slices.Contains(bulkFolders, path.Base(target)) {
		return nil
	}
	if depth <= linkDepth {
		within = real
	}
	separator := string(filepath.Separator)
	info, statErr := os.Stat(real)
	switch {
	case err != nil, statErr != nil, !strings.HasPrefix(real+separator, within+separator),
		isCredentialFile(path.Base(target)), isCredentialFile(filepath.Base(real)):
		c.withheld = append(c.withheld, target)
	case info.IsDir():
		return c.addFolder(real, target, within, depth)
	case info.Mode().IsRegular():
		return c.addFile(real, target, info)
	}
	return nil
}

func (c *copier) addFolder(source, target, within string, depth int) error {
	entries, err := os.ReadDir(source)
	if err != nil {
		c.withheld = append(c.withheld, target)
	}
	for _, entry := range entries {
		child := filepath.Join(source, entry.Name())
		if real, err := filepath.EvalSymlinks(child); err == nil && strings.HasPrefix(child, real+string(filepath.Separator)) {
			continue // a link to a folder above itself
		}
		if err := c.add(child, path.Join(target, entry.Name()), within, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (c *copier) addFile(source, target string, info fs.FileInfo) error {
	if c.bytes += info.Size(); c.bytes > maxCopyBytes || len(c.files) == maxCopyFiles {
		return api.Errorf(api.Exhausted, "the agent's instructions and skills are over %d MiB or %d files, at %s", maxCopyBytes>>20, maxCopyFiles, source).
			WithHint("Move what is large elsewhere, or set a shorter `copy` list in a profile of your own.")
	}
	data, err := os.ReadFile(source)
	clean := c.strip.redact(string(data))
	if err != nil || clean != string(data) {
		c.withheld = append(c.withheld, target)
	}
	if err == nil {
		c.files = append(c.files, file{target, []byte(clean), info.Mode()&0o100 != 0})
	}
	return nil
}
