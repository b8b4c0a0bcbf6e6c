package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/paths"
)

// FileName is the name of the user's file and of a project's.
const FileName = "paddock.toml"

// Config is what the files say for one folder.
type Config struct {
	UserFile string
	User     Settings
	// Projects go from the repository's top down to the folder.
	Projects []*Project
}

// Load reads the user's file in configDir, and the project's files: the one in
// folder, and those above it in the same repository. None has to exist. If
// folder is empty, only the user's file is read.
func Load(configDir, folder string) (*Config, error) {
	c := &Config{UserFile: filepath.Join(configDir, FileName)}
	var err error
	if c.User, _, err = readFile(Keys, c.UserFile); err != nil || folder == "" {
		return c, err
	}
	for _, dir := range projectFolders(paths.Real(folder)) {
		if dir == paths.Real(configDir) {
			continue
		}
		path := filepath.Join(dir, FileName)
		settings, found, err := readFile(Keys, path)
		if err != nil {
			return nil, err
		}
		if found {
			c.Projects = append(c.Projects, newProject(configDir, path, settings, c.User))
		}
	}
	return c, nil
}

// Settings merges the files, unless one of them awaits approval.
func (c *Config) Settings() (Settings, error) {
	for _, project := range c.Projects {
		if !project.Approved() {
			return nil, project.notApproved()
		}
	}
	return c.Proposed(), nil
}

// Proposed merges the files, approved or not. It is only for showing them.
func (c *Config) Proposed() Settings {
	merged := c.User
	for _, project := range c.Projects {
		merged = merged.Merge(project.settings)
	}
	return merged
}

func projectFolders(folder string) []string {
	var folders []string
	for dir := folder; ; dir = filepath.Dir(dir) {
		folders = append(folders, dir)
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			slices.Reverse(folders)
			return folders
		}
		if dir == filepath.Dir(dir) {
			return []string{folder}
		}
	}
}

func readFile(keys []*Key, path string) (settings Settings, found bool, err error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return nil, false, nil
	case err != nil:
		return nil, false, unreadable(path, err)
	case !info.Mode().IsRegular(): // opening a pipe would wait for ever
		return nil, false, api.Errorf(api.Invalid, "%s is not a plain file", path).WithHint("Remove it, or put a file in its place.")
	}
	text, err := readText(path)
	if err != nil {
		return nil, false, err
	}
	settings, err = parseKeys(keys, path, text)
	return settings, true, err
}
