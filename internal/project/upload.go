package project

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/hostgit"
)

// madeUpTime is the time of the files that are made for the copy. It is fixed,
// so that the same project gives the same base.
var madeUpTime = time.Date(2020, time.January, 1, 0, 0, 0, 0, time.UTC)

// Daemon is the part of package client that stores bases.
type Daemon interface {
	LatestRepositories(ctx context.Context, folder string) ([]api.Repository, error)
	RenewBase(ctx context.Context, request api.RenewBaseRequest) (string, error)
	BeginBase(ctx context.Context, manifest *api.Manifest) (*api.BaseUpload, error)
	CompleteBase(ctx context.Context, id string, content io.Reader) error
}

// Progress is told how much there is to send, and then of each part that is sent.
// Either function may be nil.
type Progress struct {
	Total, Sent func(files, bytes int64)
}

// upload is a manifest in the making.
type upload struct {
	manifest *api.Manifest
	// previous describes the repositories in the daemon's latest base of the project.
	previous []api.Repository
	// sources holds the content of the files that are not read from the project.
	sources map[api.Text]source
	folders map[string]bool
}

// source is content, a file of Paddock's own, or an open one. If it is none, only the daemon has it.
type source struct {
	content []byte
	file    string
	open    *os.File
}

// Upload gives the daemon a copy of the project, and returns the base's id.
func (p *Project) Upload(ctx context.Context, daemon Daemon, progress Progress) (string, error) {
	previous, err := daemon.LatestRepositories(ctx, p.Folder)
	if err != nil {
		return "", err
	}
	for {
		u, err := p.describe(ctx, previous)
		if err != nil {
			return "", err
		}
		u.manifest.Digest = digest(*u.manifest)
		// Any fault but a different digest will show again.
		if id, err := daemon.RenewBase(ctx, api.RenewBaseRequest{Folder: u.manifest.Folder, Digest: u.manifest.Digest}); err == nil {
			return id, nil
		}
		begun, err := daemon.BeginBase(ctx, u.manifest)
		if err != nil {
			return "", err
		}
		missing, err := u.missing(begun)
		if errors.Is(err, errPackGone) && previous != nil {
			previous = nil
			continue
		}
		if err == nil && len(missing) > 0 {
			err = p.send(ctx, daemon, begun.ID, u, missing, progress)
		}
		return begun.ID, err
	}
}

func (p *Project) describe(ctx context.Context, previous []api.Repository) (*upload, error) {
	u := &upload{previous: previous, sources: map[api.Text]source{}, folders: map[string]bool{}}
	u.manifest = &api.Manifest{
		Version: api.ManifestVersion, Folder: api.Text(p.Folder), Entries: slices.Clip(p.entries),
		Dependencies: p.dependencies, LeftOut: p.leftOut, IgnoreRules: api.Text(p.ignoreRules),
	}
	for name, content := range p.rewritten {
		u.sources[name] = source{content: content}
	}
	for _, r := range p.repositories {
		if p.rules.withoutGit {
			p.notices.gitLeftOut = append(p.notices.gitLeftOut, ".git/")
		} else if err := p.buildGitDir(ctx, r, u); err != nil {
			return nil, gitFailure(r.git.WorkTree, err)
		}
	}
	return u, nil
}

// addFolder adds a folder at or below a .git, and those between.
func (u *upload) addFolder(name string) {
	if u.folders[name] {
		return
	}
	if path.Base(name) != ".git" {
		u.addFolder(path.Dir(name))
	}
	u.folders[name] = true
	u.manifest.Entries = append(u.manifest.Entries,
		api.ManifestEntry{Path: api.Text(name), Type: api.EntryDir, Mode: 0o755, MTimeNS: madeUpTime.UnixNano()})
}

func (u *upload) addEntry(entry api.ManifestEntry, from source) {
	if _, ok := u.sources[entry.Path]; ok {
		return // two packs may be the same
	}
	u.addFolder(path.Dir(string(entry.Path)))
	u.sources[entry.Path] = from
	u.manifest.Entries = append(u.manifest.Entries, entry)
}

func (u *upload) addContent(name string, mode uint32, modified time.Time, content []byte) {
	u.addEntry(api.ManifestEntry{
		Path: api.Text(name), Type: api.EntryFile, Mode: mode, Size: int64(len(content)),
		MTimeNS: modified.UnixNano(), Stamp: contentStamp(content),
	}, source{content: append([]byte{}, content...)})
}

var errPackGone = errors.New("the daemon no longer has the project's previous copy")

// missing returns the entries that the daemon asked for.
func (u *upload) missing(begun *api.BaseUpload) ([]api.ManifestEntry, error) {
	entries := make([]api.ManifestEntry, len(begun.Missing))
	for i, index := range begun.Missing {
		if index < 0 || index >= len(u.manifest.Entries) || u.manifest.Entries[index].Type != api.EntryFile {
			return nil, api.Errorf(api.Internal, "the daemon asked for a file that is not in the manifest")
		}
		entries[i] = u.manifest.Entries[index]
		if from, ok := u.sources[entries[i].Path]; ok && from.content == nil && from.file == "" && from.open == nil {
			return nil, errPackGone
		}
	}
	return entries, nil
}

// openEntry also returns a function that says whether the file differs by now from its entry.
func (p *Project) openEntry(u *upload, entry api.ManifestEntry) (content io.ReadCloser, changed func() bool, err error) {
	never := func() bool { return false }
	from, isOwn := u.sources[entry.Path]
	switch {
	case from.file != "":
		content, err = os.Open(from.file)
		return content, never, err
	case from.open != nil:
		return io.NopCloser(io.NewSectionReader(from.open, 0, entry.Size)), never, nil
	case isOwn:
		return io.NopCloser(bytes.NewReader(from.content)), never, nil
	}
	file, err := p.openFile(string(entry.Path))
	return file, func() bool {
		info, err := file.Stat()
		return err != nil || info.ModTime().UnixNano() != entry.MTimeNS || entry.Stamp != "" && stamp(info, p.began) != entry.Stamp
	}, err
}

func (p *Project) openFile(name string) (*os.File, error) {
	if dir := path.Dir(name); p.current.name != dir {
		p.closeCurrent()
		root, err := p.root.OpenRoot(dir)
		if err != nil {
			return nil, err
		}
		p.current.name, p.current.root = dir, root
	}
	return hostgit.OpenFile(p.current.root, path.Base(name))
}

func (p *Project) closeCurrent() {
	if p.current.root != nil {
		_ = p.current.root.Close()
	}
	p.current.name, p.current.root = "", nil
}

// isLost reports whether a file is beyond reading for a reason of its own.
func isLost(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrInvalid)
}
