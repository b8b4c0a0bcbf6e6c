package project

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/dotgit"
	"github.com/paddock-sandbox/paddock/internal/hostgit"
)

// outsideGitDirs is where a sandbox finds the parts of a repository that are not in the project.
const outsideGitDirs = "/mnt/paddock-git"

// gitDirNames is what git keeps at the top of a git directory and a sandbox may
// see. Anything else there, such as a copy of the configuration, is hidden.
var gitDirNames = []string{
	"HEAD", "config", "description", "hooks", "index", "info", "lfs", "logs", "modules", "objects", "packed-refs",
	"refs", "reftable", "shallow", "rr-cache", "rebase-merge", "rebase-apply", "sequencer", "worktrees", "gitdir", "commondir",
}

// liveSettings keep the sandbox's git from clearing away what it cannot see,
// such as the commits of the user's other worktrees.
var liveSettings = hostgit.Config{
	{Key: "gc.auto", Value: "0"}, {Key: "gc.pruneexpire", Value: "never"},
	{Key: "gc.worktreepruneexpire", Value: "never"}, {Key: "maintenance.auto", Value: "false"},
}

// mounts gathers the shares of a live project. The first is the project's folder.
type mounts struct {
	project *Project
	shares  []api.Share
	// guarded holds the git directories that have been seen to.
	guarded map[string]bool
}

// Shares returns what shows the live folder at /workspace, less all that a copy would leave out.
func (p *Project) Shares(ctx context.Context, writable bool) ([]api.Share, error) {
	p.notices.live = true
	m := &mounts{project: p, guarded: map[string]bool{}}
	m.shares = []api.Share{p.liveFolder(writable)}
	for _, name := range slices.Sorted(maps.Keys(p.rewritten)) {
		m.replace(p.hostPath(string(name)), p.rewritten[name])
	}
	for _, r := range p.repositories {
		if err := m.addRepository(ctx, r); err != nil {
			return nil, gitFailure(r.git.WorkTree, err)
		}
	}
	return m.shares, nil
}

// liveFolder lets the sandbox make its own files in place of those that are merely
// ignored, as build outputs are. Writing any other that is left out fails.
func (p *Project) liveFolder(writable bool) api.Share {
	share := api.Share{Source: api.Text(p.Folder), Target: api.WorkspaceDir, Writable: writable}
	for _, text := range p.leftOut {
		name := string(text)
		if isEnvFile(path.Base(name), false) || dotgit.InPath(name) || slices.Contains(p.notices.unreadable, name) ||
			p.rules.exclude.Ignored(name, false) || p.rules.exclude.Ignored(name, true) {
			share.Hidden = append(share.Hidden, text)
		} else {
			share.Shadowed = append(share.Shadowed, text)
		}
	}
	if writable && len(share.Shadowed) > 0 {
		p.notices.addf("what the sandbox writes in place of hidden, ignored files does not reach your folder")
	}
	return share
}

// locate returns the share that shows a path of the host, and the path within it.
func (m *mounts) locate(host string) (*api.Share, string) {
	for i := range m.shares {
		if rel, ok := hostgit.Within(string(m.shares[i].Source), host); ok {
			return &m.shares[i], rel
		}
	}
	return nil, ""
}

func (m *mounts) guestPath(host string) string {
	share, rel := m.locate(host)
	return path.Join(string(share.Target), rel)
}

// visible is locate for a path that is neither hidden nor replaced yet.
func (m *mounts) visible(host string) (*api.Share, api.Text) {
	share, rel := m.locate(host)
	covers := func(hidden api.Text) bool { return strings.HasPrefix(rel+"/", string(hidden)+"/") }
	if share == nil || rel == "." || slices.ContainsFunc(share.Hidden, covers) || slices.ContainsFunc(share.Shadowed, covers) ||
		slices.ContainsFunc(share.Replaced, func(r api.Replacement) bool { return string(r.Path) == rel }) {
		return nil, ""
	}
	return share, api.Text(rel)
}

func (m *mounts) hide(dir string, names ...string) {
	for _, name := range names {
		if share, rel := m.visible(filepath.Join(dir, name)); share != nil {
			share.Hidden = append(share.Hidden, rel)
		}
	}
}

func (m *mounts) replace(host string, content []byte) {
	if share, rel := m.visible(host); share != nil {
		info, err := os.Lstat(host)
		executable := err == nil && info.Mode()&0o100 != 0
		share.Replaced = append(share.Replaced, api.Replacement{Path: rel, Content: content, Executable: executable})
	}
}

// shareOutside makes sure that some share shows dir.
func (m *mounts) shareOutside(dir string, share api.Share) {
	if found, _ := m.locate(dir); found == nil {
		share.Source, share.Target = api.Text(dir), api.Text(fmt.Sprintf("%s/%d", outsideGitDirs, len(m.shares)))
		m.shares = append(m.shares, share)
	}
}

func (m *mounts) addRepository(ctx context.Context, r *repository) error {
	p, git := m.project, r.git
	for _, file := range obeyedByGit(git) {
		m.freeze(file)
	}
	switch {
	case p.rules.withoutGit:
		m.hide(p.hostPath(r.path), ".git")
		p.notices.gitLeftOut = append(p.notices.gitLeftOut, ".git/")
		return nil
	case r.subfolder != "":
		p.notices.addf("the sandbox has no git repository, since it would show all of %s; mount that folder to have one", git.WorkTree)
		return nil
	}
	m.shareOutside(git.CommonDir, api.Share{Writable: m.shares[0].Writable, GitDir: true})
	if pointer := filepath.Join(git.WorkTree, ".git"); pointer != git.GitDir {
		m.replace(pointer, []byte("gitdir: "+m.guestPath(git.GitDir)+"\n"))
	}
	m.guardGitDir(git)
	for _, entry := range r.index.Entries {
		if name := join(r.path, entry.Path); p.rules.withholds(name) {
			p.notices.inHistory = append(p.notices.inHistory, name)
			p.notices.addf("warning: git in the sandbox takes hidden files that it tracks for deleted")
		}
	}
	refs, err := git.Refs(ctx)
	if err == nil && refs.Get("refs/stash") != "" && !p.rules.gitParts[gitStash] {
		p.notices.addf("warning: the sandbox can read git's stashes, since it works on the live repository")
	}
	return err
}

// guardGitDir hides the credentials in a git directory, and every file there
// through which the host's git could be sent to configuration of the guest's.
func (m *mounts) guardGitDir(git *hostgit.Session) {
	if m.guarded[git.CommonDir] {
		return
	}
	m.guarded[git.CommonDir] = true
	config := slices.Concat(git.Config.Format(), m.project.guestConfig(git.Config, false), liveSettings)
	if storage := git.Config.Get("extensions.refstorage"); storage != "" {
		config = append(config, hostgit.Setting{Key: "core.repositoryformatversion", Value: "1"},
			hostgit.Setting{Key: "extensions.refstorage", Value: storage})
	}
	m.replace(filepath.Join(git.CommonDir, "config"), config.Encode())
	m.hide(git.CommonDir, "commondir", "config.worktree")
	m.hideStrangers(git.CommonDir)
	if filepath.Base(git.CommonDir) != ".git" {
		m.hide(git.CommonDir, "hooks") // a submodule's
	}
	m.guardAlternates(git.Repo)
	m.guardInnerGitDirs(filepath.Join(git.CommonDir, "modules"))
	m.guardInnerGitDirs(filepath.Join(git.CommonDir, "worktrees"))
}

func (m *mounts) hideStrangers(gitDir string) {
	found, _ := os.ReadDir(gitDir) // git has just read it
	for _, entry := range found {
		name := entry.Name()
		isState := name == strings.ToUpper(name) || strings.HasPrefix(name, "sharedindex.") || strings.HasSuffix(name, ".lock")
		if !isState && !slices.Contains(gitDirNames, name) {
			m.hide(gitDir, name)
		}
	}
}

func (m *mounts) guardAlternates(repo *hostgit.Repo) {
	var content []byte
	for _, dir := range repo.Alternates() {
		if _, err := os.Stat(filepath.Join(dir, "pack")); err == nil && filepath.Base(dir) == "objects" {
			m.shareOutside(dir, api.Share{})
			content = append(content, m.guestPath(dir)+"\n"...)
		}
	}
	if content == nil {
		m.hide(repo.CommonDir, "objects/info/alternates")
	} else {
		m.replace(filepath.Join(repo.CommonDir, "objects", "info", "alternates"), content)
	}
}

// guardInnerGitDirs hides all in dir but the submodules and worktrees that are in the project.
func (m *mounts) guardInnerGitDirs(dir string) {
	leadsToOne := false
	for _, r := range m.project.repositories {
		git := r.git
		if git.GitDir == dir && git.GitDir != git.CommonDir {
			m.replace(filepath.Join(dir, "commondir"), []byte("../..\n"))
			m.replace(filepath.Join(dir, "gitdir"), []byte(path.Join(api.WorkspaceDir, r.path, ".git")+"\n"))
			m.hide(dir, "config.worktree")
			m.guardInnerGitDirs(filepath.Join(dir, "modules"))
		}
		if git.GitDir == dir {
			return
		}
		_, below := hostgit.Within(dir, git.GitDir)
		leadsToOne = leadsToOne || below
	}
	found, err := os.ReadDir(dir)
	if err != nil || !leadsToOne {
		m.hide(dir, ".")
		return
	}
	for _, entry := range found {
		m.guardInnerGitDirs(filepath.Join(dir, entry.Name()))
	}
}

// freeze keeps the sandbox from changing, or making, a file or folder.
func (m *mounts) freeze(host string) {
	share, rel := m.visible(host)
	if share == nil {
		return
	}
	info, err := os.Lstat(host)
	inGitDir := share.GitDir || slices.Contains(strings.Split(string(rel), "/"), ".git")
	if err != nil && !inGitDir {
		share.Reserved = append(share.Reserved, rel)
	}
	if err != nil || inGitDir || info.Mode()&fs.ModeSymlink != 0 {
		m.hide(host, ".")
		return
	}
	if !info.IsDir() {
		content, _ := hostgit.ReadFile(string(share.Source), string(rel), maxScriptBytes)
		m.replace(host, content)
	}
}
