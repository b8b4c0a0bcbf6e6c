// Package hostgit reads and writes the user's git repositories, on the client's machine.
//
// A guest may have written to a project, through --mount or apply. So this
// package finds repositories itself, takes their configuration as data, and runs
// git in a scratch repository that borrows nothing but objects. The few commands
// that need the real repository run with hooks, monitors and transports off.
package hostgit

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const maxPointerBytes = 64 << 10

// Repo is where a repository lies. Its paths are absolute and hold no links.
type Repo struct {
	WorkTree string
	GitDir   string
	// CommonDir holds the objects, branches and configuration. It differs from
	// GitDir in a linked worktree.
	CommonDir string
}

// At returns the repository whose .git is in dir, or nil.
func At(dir string) *Repo {
	gitDir := filepath.Join(dir, ".git")
	if pointer, ok := strings.CutPrefix(readPointer(dir, ".git"), "gitdir: "); ok {
		gitDir = resolve(dir, pointer)
	}
	gitDir, err := filepath.EvalSymlinks(gitDir)
	if err != nil {
		return nil
	}
	repo := &Repo{WorkTree: dir, GitDir: gitDir, CommonDir: gitDir}
	// The place decides, and not what the file says: it could name any repository.
	if parent := filepath.Dir(gitDir); filepath.Base(parent) == "worktrees" && readPointer(gitDir, "commondir") != "" {
		repo.CommonDir = filepath.Dir(parent)
	}
	if info, err := os.Stat(filepath.Join(repo.CommonDir, "objects")); err != nil || !info.IsDir() || readPointer(gitDir, "HEAD") == "" {
		return nil
	}
	return repo
}

// Find returns the nearest repository at or above dir, or nil.
func Find(dir string) *Repo {
	for {
		if repo := At(dir); repo != nil || dir == filepath.Dir(dir) {
			return repo
		}
		dir = filepath.Dir(dir)
	}
}

// IsLinkedWorktree reports whether the repository names WorkTree as one of its worktrees.
func (r *Repo) IsLinkedWorktree() bool {
	back, err := filepath.EvalSymlinks(resolve(r.GitDir, readPointer(r.GitDir, "gitdir")))
	return err == nil && r.GitDir != r.CommonDir && back == filepath.Join(r.WorkTree, ".git")
}

// Alternates lists the other object folders from which the repository borrows.
func (r *Repo) Alternates() []string {
	var dirs []string
	for line := range strings.Lines(readPointer(r.CommonDir, "objects/info/alternates")) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			dirs = append(dirs, resolve(filepath.Join(r.CommonDir, "objects"), line))
		}
	}
	return dirs
}

func readPointer(dir, name string) string {
	data, _ := ReadFile(dir, name, maxPointerBytes) // what cannot be read points nowhere
	return strings.TrimRight(string(data), "\r\n")
}

func resolve(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// Within returns path relative to dir, with forward slashes, if it is dir (".") or lies below it.
func Within(dir, path string) (string, bool) {
	rel, err := filepath.Rel(dir, path)
	return filepath.ToSlash(rel), err == nil && filepath.IsLocal(rel)
}

// ReadFile reads a regular file below dir, which is not a link and is reached
// through none that leads out of dir.
func ReadFile(dir, name string, limit int64) ([]byte, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	file, err := OpenFile(root, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than %d bytes", filepath.Join(dir, name), limit)
	}
	return data, err
}

// OpenFile opens a regular file that is not a link.
func OpenFile(root *os.Root, name string) (*os.File, error) {
	named, err := root.Lstat(name)
	if err != nil {
		return nil, err
	}
	notRegular := &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	if !named.Mode().IsRegular() {
		return nil, notRegular
	}
	// A pipe that took the file's place must not stall the open.
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	opened, err := file.Stat()
	if err != nil || !os.SameFile(named, opened) {
		file.Close()
		return nil, notRegular
	}
	return file, nil
}
