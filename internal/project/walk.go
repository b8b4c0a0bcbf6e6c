package project

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/hostgit"
	"github.com/paddock-sandbox/paddock/internal/ignore"
)

// scope is what the folders above have settled for a path.
type scope struct {
	repo    *repository // nil outside any
	ignores *ignore.Matcher
	// dependency is the dependency folder that the path is in, if any.
	dependency string
	ignored    bool
	included   bool
}

// readFolder lists a folder by name. No link can lead it out of the project.
func (p *Project) readFolder(dir string) ([]fs.FileInfo, error) {
	// A pipe that took the folder's place must not stall the open.
	folder, err := p.root.OpenFile(cmp.Or(dir, "."), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	children, err := folder.Readdir(-1)
	slices.SortFunc(children, func(a, b fs.FileInfo) int { return cmp.Compare(a.Name(), b.Name()) })
	return children, err
}

func (p *Project) walk(ctx context.Context, dir string, children []fs.FileInfo, in scope) (err error) {
	if err := ctx.Err(); err != nil {
		return err
	}
	if in.dependency == "" {
		if in, err = p.enter(ctx, dir, children, in); err != nil {
			return err
		}
	}
	for _, child := range children {
		name := join(dir, child.Name())
		if child.Name() != ".git" {
			if err := p.visit(ctx, name, child, in); err != nil {
				return err
			}
		} else if in.repo == nil || in.repo.path != dir {
			p.leaveOut(name, child)
		}
	}
	return nil
}

// enter takes up a folder's own repository and ignore file.
func (p *Project) enter(ctx context.Context, dir string, children []fs.FileInfo, in scope) (scope, error) {
	has := func(name string) bool {
		return slices.ContainsFunc(children, func(child fs.FileInfo) bool { return child.Name() == name })
	}
	if dir != "" && has(".git") && !in.ignored {
		nested, err := p.openNested(ctx, dir)
		if err != nil {
			return in, err
		}
		if nested != nil {
			in.repo, in.ignores = nested, (*ignore.Matcher)(nil).With(dir, nested.ignoreRules)
		}
	}
	if !has(".gitignore") {
		return in, nil
	}
	content, err := hostgit.ReadFile(p.Folder, join(dir, ".gitignore"), ignore.MaxFileBytes)
	if err != nil && !errors.Is(err, fs.ErrInvalid) { // git follows no link here either
		return in, api.Errorf(api.Invalid, "what %s keeps out of the sandbox is unknown: %w", join(dir, ".gitignore"), err).
			WithHint("Make the file readable, or leave its folder out with --exclude.")
	}
	if in.repo != nil && in.repo.path == dir {
		in.repo.rootIgnores = content
	}
	in.ignores = in.ignores.With(dir, content)
	return in, nil
}

func (p *Project) visit(ctx context.Context, name string, info fs.FileInfo, in scope) error {
	p.rules.noteSeen(name, info.IsDir())
	in, wanted := p.choose(name, info, in)
	if !wanted {
		p.leaveOut(name, info)
		return nil
	}
	if len(p.entries) >= api.MaxManifestEntries {
		return api.Errorf(api.Exhausted, "%s has more than %d files to copy", p.Folder, api.MaxManifestEntries).
			WithHint("Leave some out with --exclude, or use --no-workspace.")
	}
	entry := api.ManifestEntry{
		Path: api.Text(name), Mode: uint32(info.Mode().Perm()), MTimeNS: info.ModTime().UnixNano(),
	}
	if tracked := in.repo.lookup(name); tracked != nil {
		// The guest's git compares only sizes and whole seconds.
		_, changed := identity(info)
		tracked.Doubt(info.ModTime(), changed)
		entry.Tracked = true
	}
	if info.IsDir() {
		return p.visitFolder(ctx, entry, info, in)
	}
	if info.Mode().IsRegular() {
		entry.Type, entry.Size, entry.Stamp = api.EntryFile, info.Size(), stamp(info, p.began)
	} else if target, err := os.Readlink(p.hostPath(name)); err == nil {
		entry.Type, entry.Target = api.EntryLink, api.Text(filepath.ToSlash(target))
	} else {
		p.leaveOutUnreadable(name)
		return nil
	}
	if in.dependency != "" {
		p.relocate(&entry, in.dependency)
	}
	p.entries = append(p.entries, entry)
	return nil
}

func (p *Project) visitFolder(ctx context.Context, entry api.ManifestEntry, info fs.FileInfo, in scope) error {
	name, count, leftOut, named := string(entry.Path), len(p.entries), len(p.leftOut), len(p.notices.leftOut)
	children, err := p.listFolder(name)
	if errors.Is(err, fs.ErrPermission) {
		p.leaveOutUnreadable(name)
	}
	if isLost(err) {
		return nil
	}
	if err != nil {
		return err
	}
	entry.Type = api.EntryDir
	p.entries = append(p.entries, entry)
	err = p.walk(ctx, name, children, in)
	// An ignored folder was entered in search of something, and had nothing.
	if err == nil && in.ignored && !in.included && in.dependency == "" && len(p.entries) == count+1 && !entry.Tracked {
		p.entries, p.leftOut, p.notices.leftOut = p.entries[:count], p.leftOut[:leftOut], p.notices.leftOut[:named]
		p.leaveOut(name, info)
	}
	return err
}

// choose decides whether a path goes in, and returns the scope of what is below it.
func (p *Project) choose(name string, info fs.FileInfo, in scope) (below scope, wanted bool) {
	isDir := info.IsDir()
	isPrivate := isDir && slices.ContainsFunc(p.private, func(dir fs.FileInfo) bool { return os.SameFile(dir, info) })
	isSpecial := info.Mode().Type()&^(fs.ModeDir|fs.ModeSymlink) != 0
	if isPrivate || isSpecial || p.rules.exclude.Match(name, isDir) {
		return in, false
	}
	if in.dependency != "" {
		return in, true
	}
	tracked := in.repo.lookup(name) != nil || isDir && in.repo.tracksBelow(name)
	in.included = in.included || p.rules.include.Match(name, isDir)
	in.ignored = in.ignored || in.ignores.Match(name, isDir)
	if isDir && in.repo.lookup(name) != nil {
		in.ignored = false // a submodule
	}
	switch {
	case !tracked && p.isDependency(name, info, in):
		in.dependency = name
		p.dependencies = append(p.dependencies, api.Text(name))
		return in, true
	case in.included:
		return in, true
	case !isDir && isEnvFile(info.Name(), tracked):
		return in, false
	}
	return in, tracked || !in.ignored || isDir && (p.rules.include.NamesBelow(name) || holdsDependencies(info.Name()))
}

func (p *Project) leaveOut(name string, info fs.FileInfo) {
	p.leftOut = append(p.leftOut, api.Text(name))
	if info.IsDir() {
		name += "/"
	}
	p.notices.leftOut = append(p.notices.leftOut, name)
}

func (p *Project) leaveOutUnreadable(name string) {
	p.leftOut = append(p.leftOut, api.Text(name))
	p.notices.unreadable = append(p.notices.unreadable, name)
}
