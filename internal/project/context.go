package project

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"

	"github.com/paddock-sandbox/paddock/api"
)

// UploadContext gives the daemon a build's context, and returns the base's id.
// That is all of the folder, as Docker takes it, but what the patterns of a
// .dockerignore leave out, and Paddock's own folders and those of keys.
func UploadContext(ctx context.Context, daemon Daemon, options Options, ignore []string, progress Progress) (string, error) {
	matcher, err := patternmatcher.New(ignore)
	if err != nil {
		return "", api.Errorf(api.Invalid, ".dockerignore: %w", err)
	}
	p, err := open(options)
	if err != nil {
		return "", contextFailure(err)
	}
	defer p.Close()
	if err := p.walkContext(ctx, "", matcher, patternmatcher.MatchInfo{}); err != nil {
		return "", err
	}
	// The daemon keeps the latest base of each name, and the workspace's must stay.
	u := &upload{manifest: &api.Manifest{Version: api.ManifestVersion, Folder: api.Text(p.Folder + "/."), Entries: p.entries}}
	begun, err := daemon.BeginBase(ctx, u.manifest)
	if err != nil {
		return "", err
	}
	missing, err := u.missing(begun)
	if err == nil && len(missing) > 0 {
		err = p.send(ctx, daemon, begun.ID, u, missing, progress)
	}
	if err == nil && len(p.notices.unreadable) > 0 {
		err = unreadableInContext(p.notices.unreadable[0], fs.ErrPermission)
	}
	return begun.ID, err
}

// contextFailure replaces a hint about workspaces.
func contextFailure(err error) error {
	return api.AsError(err).WithHint("Name the project's folder: paddock image build -t NAME DIR")
}

func unreadableInContext(name string, err error) error {
	return api.Errorf(api.Invalid, "cannot read %q: %w", name, err).WithHint("Make it readable, or list it in .dockerignore.")
}

func (p *Project) walkContext(ctx context.Context, dir string, matcher *patternmatcher.PatternMatcher, above patternmatcher.MatchInfo) error {
	children, err := p.readFolder(dir)
	if err != nil {
		return unreadableInContext(dir, err)
	}
	for _, child := range children {
		name := join(dir, child.Name())
		ignored, match, err := matcher.MatchesUsingParentResults(filepath.FromSlash(name), above)
		switch {
		case err != nil:
			return api.Errorf(api.Invalid, ".dockerignore: %w", err)
		case len(p.entries) >= api.MaxManifestEntries:
			return api.Errorf(api.Exhausted, "%s has more than %d files", p.Folder, api.MaxManifestEntries).WithHint("List some in .dockerignore.")
		case ignored && (!child.IsDir() || !mayReturn(matcher, name)),
			slices.ContainsFunc(p.private, func(private fs.FileInfo) bool { return os.SameFile(private, child) }):
			continue
		}
		if err := p.addToContext(name, child); err != nil {
			return unreadableInContext(name, err)
		}
		if child.IsDir() {
			before := len(p.entries)
			if err := p.walkContext(ctx, name, matcher, match); err != nil {
				return err
			}
			if ignored && len(p.entries) == before {
				p.entries = p.entries[:before-1]
			}
		}
	}
	return ctx.Err()
}

// mayReturn reports whether a ! pattern could bring back something below an ignored folder.
func mayReturn(matcher *patternmatcher.PatternMatcher, dir string) bool {
	return slices.ContainsFunc(matcher.Patterns(), func(pattern *patternmatcher.Pattern) bool {
		text := filepath.ToSlash(pattern.String())
		if wild := strings.IndexAny(text, `*?[\`); wild >= 0 && strings.HasPrefix(dir, text[:wild]) {
			return pattern.Exclusion()
		}
		return pattern.Exclusion() && strings.HasPrefix(text, dir+"/")
	})
}

func (p *Project) addToContext(name string, info fs.FileInfo) error {
	entry := api.ManifestEntry{Path: api.Text(name), Mode: uint32(info.Mode().Perm()), MTimeNS: info.ModTime().UnixNano()}
	switch info.Mode().Type() {
	case 0:
		entry.Type, entry.Size, entry.Stamp = api.EntryFile, info.Size(), stamp(info, p.began)
	case fs.ModeDir:
		entry.Type = api.EntryDir
	case fs.ModeSymlink:
		target, err := p.root.Readlink(name)
		if err != nil {
			return err
		}
		entry.Type, entry.Target = api.EntryLink, api.Text(filepath.ToSlash(target))
	default:
		return nil // a disk holds no sockets, pipes or devices
	}
	p.entries = append(p.entries, entry)
	return nil
}
