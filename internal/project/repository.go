package project

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/hostgit"
	"github.com/paddock-sandbox/paddock/internal/ignore"
)

// repository is a git repository that the scan has met.
type repository struct {
	git *hostgit.Session
	// path is its place in the project; empty at the root.
	path string
	// subfolder is the project's place in it, if the project is only a part of it.
	subfolder string
	// index holds only the subfolder's entries, if there is one, and relative to it.
	index   *hostgit.Index
	files   map[string]*hostgit.IndexEntry // by path in the project
	folders map[string]bool
	// folderOrder lists the folders about as a walk meets them.
	folderOrder []string
	// ignoreRules are those from outside the copy's files; rootIgnores is its top .gitignore.
	ignoreRules, rootIgnores []byte
}

func (r *repository) lookup(name string) *hostgit.IndexEntry {
	if r == nil {
		return nil
	}
	return r.files[name]
}

func (r *repository) tracksBelow(dir string) bool { return r != nil && r.folders[dir] }

// findRepository returns the repository that the folder is, or is a part of, or nil.
// A home folder kept in git is not the repository of every project below it.
func findRepository(folder string) (repo *hostgit.Repo, subfolder string) {
	repo = hostgit.Find(folder)
	if repo == nil || repo.WorkTree == folder {
		return repo, ""
	}
	subfolder, _ = hostgit.Within(repo.WorkTree, folder)
	if holdsHome(repo.WorkTree) || strings.Contains(subfolder, "\n") {
		return nil, ""
	}
	return repo, subfolder
}

// topScope finds the repository and the ignore rules that hold at the project's root.
func (p *Project) topScope(ctx context.Context) (scope, error) {
	found, subfolder := findRepository(p.Folder)
	var top *repository
	var err error
	if found != nil {
		if top, err = p.openRepository(ctx, found, "", subfolder); err != nil {
			return scope{}, err
		}
	}
	if top == nil {
		if p.config, err = hostgit.UserConfig(ctx, p.Folder); err != nil && !errors.Is(err, hostgit.ErrNoGit) {
			return scope{}, gitFailure(p.Folder, err)
		}
		p.ignoreRules = userFile(p.config, "core.excludesfile", "ignore", p.Folder)
	} else {
		p.config, p.ignoreRules = top.git.Config, top.ignoreRules
	}
	if top != nil && subfolder != "" && len(top.index.Entries) == 0 {
		// The repository above knows nothing of this folder.
		top.git.Close()
		top, p.repositories = nil, nil
	}
	return scope{repo: top, ignores: (*ignore.Matcher)(nil).With("", p.ignoreRules)}, nil
}

// openNested opens a submodule or other repository within the project. It
// returns nil if the .git there leads to one that is none of the project's.
func (p *Project) openNested(ctx context.Context, dir string) (*repository, error) {
	found := hostgit.At(p.hostPath(dir))
	if found == nil {
		return nil, nil
	}
	_, belongs := hostgit.Within(p.Folder, found.CommonDir)
	for _, outer := range p.repositories {
		_, isModule := hostgit.Within(filepath.Join(outer.git.GitDir, "modules"), found.CommonDir)
		belongs = belongs || isModule
	}
	if !belongs && !found.IsLinkedWorktree() {
		return nil, nil
	}
	return p.openRepository(ctx, found, dir, "")
}

// openRepository returns nil if git is not installed.
func (p *Project) openRepository(ctx context.Context, found *hostgit.Repo, dir, subfolder string) (*repository, error) {
	writable := p.Folder
	if subfolder != "" {
		writable = found.WorkTree
	}
	session, err := hostgit.Open(ctx, found, writable)
	if errors.Is(err, hostgit.ErrNoGit) {
		p.notices.addf("git is not installed, so the sandbox gets the files without their repository")
		return nil, nil
	}
	if err != nil {
		return nil, gitFailure(found.WorkTree, err)
	}
	r := &repository{git: session, path: dir, subfolder: subfolder}
	p.repositories = append(p.repositories, r)
	if r.index, err = session.ReadIndex(ctx); err != nil {
		return nil, gitFailure(found.WorkTree, err)
	}
	r.mapIndex()
	r.readIgnoreRules()
	return r, nil
}

func gitFailure(dir string, err error) error {
	if errors.Is(err, context.Canceled) {
		return err
	}
	return api.Errorf(api.Invalid, "git cannot be read in %s: %w", dir, err).
		WithHint("See what `git status` says there.")
}

func (r *repository) mapIndex() {
	if r.subfolder != "" {
		r.index.Trees = nil
		r.index.Entries = slices.DeleteFunc(r.index.Entries, func(e hostgit.IndexEntry) bool {
			return !strings.HasPrefix(e.Path, r.subfolder+"/")
		})
	}
	r.files, r.folders = make(map[string]*hostgit.IndexEntry, len(r.index.Entries)), map[string]bool{}
	for i := range r.index.Entries {
		entry := &r.index.Entries[i]
		entry.Path = r.relative(entry.Path)
		name := join(r.path, entry.Path)
		r.files[name] = entry
		known := len(r.folderOrder)
		for dir := path.Dir(name); dir != "." && !r.folders[dir]; dir = path.Dir(dir) {
			r.folders[dir] = true
			r.folderOrder = append(r.folderOrder, dir)
		}
		slices.Reverse(r.folderOrder[known:])
	}
}

// relative turns a path in the host's repository into one in the sandbox's.
func (r *repository) relative(name string) string {
	if r.subfolder == "" {
		return name
	}
	return strings.TrimPrefix(name, r.subfolder+"/")
}

func (r *repository) readIgnoreRules() {
	own, _ := hostgit.ReadFile(r.git.CommonDir, "info/exclude", ignore.MaxFileBytes) // git too goes on without it
	r.ignoreRules = joinFiles(userFile(r.git.Config, "core.excludesfile", "ignore", r.git.WorkTree), own)
	if r.subfolder == "" {
		return
	}
	dir := ""
	for name := range strings.SplitSeq(r.subfolder, "/") {
		above, _ := hostgit.ReadFile(r.git.WorkTree, join(dir, ".gitignore"), ignore.MaxFileBytes)
		r.ignoreRules = ignore.Rebase(joinFiles(r.ignoreRules, above), name)
		dir = join(dir, name)
	}
}

// userFile reads the file that a key names, or else git's default for it.
func userFile(config hostgit.Config, key, defaultName, dir string) []byte {
	file := config.Path(key, dir)
	if file == "" {
		file = hostgit.ExpandPath("~/.config/git/"+defaultName, dir)
		if xdg := os.Getenv("XDG_CONFIG_HOME"); xdg != "" {
			file = filepath.Join(xdg, "git", defaultName)
		}
	}
	// The user's own links are followed, and those that a guest could have made are not.
	name, inProject := hostgit.Within(dir, file)
	if !inProject {
		resolved, _ := filepath.EvalSymlinks(file)
		dir, name = filepath.Split(resolved)
	}
	content, _ := hostgit.ReadFile(dir, name, ignore.MaxFileBytes) // git too goes on without it
	return content
}

func joinFiles(contents ...[]byte) []byte {
	var out []byte
	for _, content := range contents {
		if text := strings.TrimPrefix(string(content), "\ufeff"); text != "" {
			out = append(out, strings.TrimSuffix(text, "\n")+"\n"...)
		}
	}
	return out
}
