package hostgit

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
)

// Session is a repository opened for work.
type Session struct {
	*Repo
	Config Config
	// Shallow is the content of the file that says where a shallow history ends.
	Shallow []byte
	// Dir is the scratch repository. Close deletes it.
	Dir string
	// Scratch runs git there. It sees the real repository's objects, but not its
	// refs or configuration, and what it writes stays in Dir.
	Scratch Git

	real Git
}

// Open starts a session. project is the topmost folder that a guest could have written.
func Open(ctx context.Context, repo *Repo, project string) (*Session, error) {
	program, err := findGit(project)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "paddock-git-")
	if err != nil {
		return nil, err
	}
	s := &Session{Repo: repo, Dir: dir}
	s.real = runner(program, dir,
		environment(true, "GIT_DIR="+repo.GitDir, "GIT_COMMON_DIR="+repo.CommonDir, "GIT_WORK_TREE="+dir),
		"-c", "core.hooksPath="+os.DevNull, "-c", "core.fsmonitor=false")
	// The limit on one allocation stops a small pack that unfolds into a vast object.
	s.Scratch = runner(program, dir, environment(false, "GIT_DIR="+dir, "GIT_WORK_TREE="+dir, "HOME="+dir,
		"XDG_CONFIG_HOME="+dir, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOC_LIMIT=2g"))
	if s.Config, err = readConfig(ctx, s.real, repo, project); err == nil {
		err = s.makeScratch()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close deletes the scratch repository.
func (s *Session) Close() { _ = os.RemoveAll(s.Dir) }

func (s *Session) makeScratch() (err error) {
	s.Shallow, err = ReadFile(s.CommonDir, "shallow", maxOutputBytes)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, name := range []string{"refs", "objects/info", "objects/pack"} {
		if err := os.MkdirAll(filepath.Join(s.Dir, name), 0o700); err != nil {
			return err
		}
	}
	config := append(s.Config.Format(), Setting{Key: "core.fsync", Value: "none"})
	files := map[string]string{
		"HEAD":                    "ref: refs/heads/scratch\n",
		"config":                  string(config.Encode()),
		"objects/info/alternates": quoteAlternate(filepath.ToSlash(filepath.Join(s.CommonDir, "objects"))) + "\n",
	}
	if len(s.Shallow) > 0 {
		files["shallow"] = string(s.Shallow)
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(s.Dir, name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	return nil
}

func quoteAlternate(path string) string { return `"` + valueEscaper.Replace(path) + `"` }

// NewHash returns the hash that names the repository's objects.
func (s *Session) NewHash() hash.Hash {
	if s.Config.Get("extensions.objectformat") == "sha256" {
		return sha256.New()
	}
	return sha1.New()
}

// Refs is what a repository's names stand for.
type Refs struct {
	// Branch is the ref that is checked out, or empty if HEAD is detached.
	Branch string
	// Head is empty before the branch's first commit.
	Head     string
	Direct   []api.GitRef      // sorted by name
	Symbolic map[string]string // such as refs/remotes/origin/HEAD
}

// Get returns the object that a ref names, or "".
func (r *Refs) Get(name string) string {
	if target, ok := r.Symbolic[name]; ok {
		name = target
	}
	for _, ref := range r.Direct {
		if string(ref.Name) == name {
			return ref.ID
		}
	}
	return ""
}

// Refs reads the repository's refs.
func (s *Session) Refs(ctx context.Context) (*Refs, error) {
	out, err := s.real.Output(ctx, "", "for-each-ref", "--format=%(objectname):%(refname):%(symref):%(HEAD)")
	if err != nil {
		return nil, err
	}
	refs := &Refs{Symbolic: map[string]string{}}
	for line := range strings.Lines(out) {
		fields := strings.Split(line, ":")
		if len(fields) != 4 {
			return nil, fmt.Errorf("git listed a ref as %q", line)
		}
		id, name, target := fields[0], fields[1], fields[2]
		if target != "" {
			refs.Symbolic[name] = target
			continue
		}
		refs.Direct = append(refs.Direct, api.GitRef{Name: api.Text(name), ID: id})
		if fields[3] == "*\n" {
			refs.Branch, refs.Head = name, id
		}
	}
	if refs.Branch != "" {
		return refs, nil
	}
	var unborn bool
	if refs.Branch, unborn, err = s.real.Ask(ctx, "symbolic-ref", "-q", "HEAD"); err == nil && !unborn {
		refs.Head, err = s.real.Line(ctx, "rev-parse", "--verify", "HEAD")
	}
	return refs, err
}

// IsCheckedOut reports whether any of the repository's worktrees is on the branch.
func (s *Session) IsCheckedOut(ctx context.Context, ref string) (bool, error) {
	out, err := s.real.Output(ctx, "", "worktree", "list", "--porcelain")
	return strings.Contains(out, "\nbranch "+ref+"\n"), err
}

// SetRef moves a ref from old, which is empty if it must not exist, to a commit
// of the scratch repository. Only the objects that the commit needs go with it.
func (s *Session) SetRef(ctx context.Context, ref, old, commit, reason string, known []string) error {
	pack, err := os.CreateTemp(s.Dir, "outgoing-")
	if err != nil {
		return err
	}
	defer pack.Close()
	revisions := strings.NewReader(Revisions([]string{commit}, known))
	if err := s.Scratch(ctx, revisions, pack, "pack-objects", "-q", "--revs", "--local", "--non-empty", "--stdout"); err != nil {
		return err
	}
	info, err := pack.Stat()
	if err != nil {
		return err
	}
	if info.Size() > 0 {
		if _, err := pack.Seek(0, 0); err != nil {
			return err
		}
		if err := s.real(ctx, pack, nil, "index-pack", "--stdin"); err != nil {
			return err
		}
	}
	return s.real(ctx, nil, nil, "update-ref", "--no-deref", "--create-reflog", "-m", reason, ref, commit, old)
}
