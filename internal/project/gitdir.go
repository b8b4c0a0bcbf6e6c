package project

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/hostgit"
	"github.com/paddock-sandbox/paddock/internal/ignore"
)

const maxStateBytes = 16 << 20

// copiedRefs are the kinds of ref that a sandbox gets. Others, such as the stash
// or what filter-branch keeps, hold what the user has put away.
var copiedRefs = []string{"refs/heads/", "refs/tags/", "refs/remotes/", "refs/notes/", "refs/replace/"}

// unfinishedHeads name commits, and unfinishedState holds the rest, of a merge or
// rebase that is under way.
var (
	unfinishedHeads = []string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "rebase-merge/orig-head", "rebase-merge/onto"}
	unfinishedState = []string{"MERGE_MSG", "MERGE_MODE", "rebase-merge/*", "rebase-apply/*", "sequencer/*"}
)

// gitDirBuilder makes a repository's .git for the sandbox. Nothing is copied
// unseen: the objects are those that the refs and the index that go in reach,
// which leaves behind what only a stash or a reflog holds.
type gitDirBuilder struct {
	*repository
	project *Project
	out     *upload
	record  api.Repository
	// tips are the objects whose history goes in.
	tips []string
}

func (p *Project) buildGitDir(ctx context.Context, r *repository, out *upload) error {
	b := &gitDirBuilder{repository: r, project: p, out: out, record: api.Repository{Path: api.Text(r.path)}}
	refs, err := r.git.Refs(ctx)
	if err != nil {
		return err
	}
	for _, dir := range []string{"hooks", "info", "objects/info", "objects/pack", "refs/heads", "refs/tags"} {
		out.addFolder(b.name(dir))
	}
	if r.subfolder != "" {
		err = b.addSubfolderRefs(ctx, refs)
	} else {
		err = b.addRefs(ctx, refs)
	}
	if err != nil {
		return err
	}
	b.addHead()
	b.addSettings()
	if err := b.addIndex(ctx, refs.Head); err != nil {
		return err
	}
	if err := b.addHistory(ctx); err != nil {
		return err
	}
	out.manifest.Repositories = append(out.manifest.Repositories, b.record)
	return nil
}

func (b *gitDirBuilder) name(file string) string { return join(b.path, ".git/"+file) }

func (b *gitDirBuilder) add(file string, content []byte) {
	if len(content) > 0 {
		b.out.addContent(b.name(file), 0o644, madeUpTime, content)
	}
}

func (b *gitDirBuilder) addRefs(ctx context.Context, refs *hostgit.Refs) error {
	isCopied := func(name string) bool {
		return slices.ContainsFunc(copiedRefs, func(kind string) bool { return strings.HasPrefix(name, kind) })
	}
	b.record.Branch, b.record.Head = api.Text(refs.Branch), refs.Head
	for _, ref := range refs.Direct {
		if isCopied(string(ref.Name)) {
			b.record.Refs = append(b.record.Refs, ref)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(refs.Symbolic)) {
		if isCopied(name) && isCopied(refs.Symbolic[name]) {
			b.add(name, []byte("ref: "+refs.Symbolic[name]+"\n"))
		}
	}
	b.add("shallow", b.git.Shallow)
	named := slices.Concat(b.addStash(refs.Get("refs/stash")), b.addUnfinished())
	var err error
	b.tips, err = b.git.Scratch.Present(ctx, named)
	return err
}

// addStash returns the stash's commits, if they were asked for.
func (b *gitDirBuilder) addStash(latest string) (commits []string) {
	if latest == "" {
		return nil
	}
	if !b.project.rules.gitParts[gitStash] {
		b.project.notices.gitLeftOut = append(b.project.notices.gitLeftOut, "git's stashes")
		return nil
	}
	b.record.Refs = append(b.record.Refs, api.GitRef{Name: "refs/stash", ID: latest})
	log, _ := hostgit.ReadFile(b.git.CommonDir, "logs/refs/stash", maxStateBytes)
	if len(log) == 0 {
		log = fmt.Appendf(nil, "%s %s Paddock <> 1 +0000\tfrom the host\n", strings.Repeat("0", len(latest)), latest)
	}
	b.add("logs/refs/stash", log)
	for line := range strings.Lines(string(log)) {
		if fields := strings.Fields(line); len(fields) > 1 && hostgit.IsID(fields[1]) {
			commits = append(commits, fields[1])
		}
	}
	return commits
}

// addUnfinished lets a merge or rebase go on in the sandbox, and returns the commits that it needs.
func (b *gitDirBuilder) addUnfinished() (commits []string) {
	var names []string
	for _, pattern := range slices.Concat(unfinishedHeads, unfinishedState) {
		found, _ := fs.Glob(os.DirFS(b.git.GitDir), pattern) // the patterns are valid
		names = append(names, found...)
	}
	for _, name := range unique(names) {
		content, err := hostgit.ReadFile(b.git.GitDir, name, maxStateBytes)
		if err != nil || strings.HasSuffix(name, "/autostash") {
			continue
		}
		b.out.addContent(b.name(name), 0o644, madeUpTime, content)
		if slices.Contains(unfinishedHeads, name) {
			commits = append(commits, slices.DeleteFunc(strings.Fields(string(content)), func(id string) bool { return !hostgit.IsID(id) })...)
		}
	}
	return commits
}

func (b *gitDirBuilder) addHead() {
	if b.record.Branch != "" {
		b.add("HEAD", []byte("ref: "+b.record.Branch+"\n"))
	} else {
		b.add("HEAD", []byte(b.record.Head+"\n"))
		// git status looks here to say where HEAD was detached.
		b.add("logs/HEAD", fmt.Appendf(nil, "%s %[1]s Paddock <> 1 +0000\tcheckout: moving from host to %[1]s\n", b.record.Head))
	}
	if b.record.Head != "" {
		b.tips = append(b.tips, b.record.Head)
	}
	var packed []byte
	for _, ref := range b.record.Refs {
		packed = fmt.Appendf(packed, "%s %s\n", ref.ID, ref.Name)
		b.tips = append(b.tips, ref.ID)
	}
	b.add("packed-refs", packed)
	b.tips = unique(b.tips)
}

func (b *gitDirBuilder) addSettings() {
	config := b.project.guestConfig(b.git.Config, b.subfolder != "")
	b.add("config", append(b.git.Config.Format(), config...).Encode())
	b.add("info/exclude", b.ignoreRules)
	attributes, _ := hostgit.ReadFile(b.git.CommonDir, "info/attributes", ignore.MaxFileBytes)
	b.add("info/attributes", attributes)
	if b.subfolder == "" {
		sparse, _ := hostgit.ReadFile(b.git.GitDir, "info/sparse-checkout", maxStateBytes)
		b.add("info/sparse-checkout", sparse)
	}
	hooks, _ := fs.Glob(os.DirFS(b.git.CommonDir), "hooks/*")
	for _, name := range hooks {
		if strings.HasSuffix(name, ".sample") {
			continue
		}
		if !b.project.rules.gitParts[gitHooks] {
			b.project.notices.gitLeftOut = append(b.project.notices.gitLeftOut, "git's hooks")
		} else if content, err := hostgit.ReadFile(b.git.CommonDir, name, maxStateBytes); err == nil {
			b.out.addContent(b.name(name), 0o755, madeUpTime, content)
		}
	}
}

// guestConfig also notes what it holds back.
func (p *Project) guestConfig(host hostgit.Config, isSubfolder bool) hostgit.Config {
	config, heldBack := guestConfig(host, isSubfolder, p.rules.gitParts[gitConfig])
	if heldBack {
		p.notices.gitLeftOut = append(p.notices.gitLeftOut, "credentials in git's configuration")
	}
	return config
}
