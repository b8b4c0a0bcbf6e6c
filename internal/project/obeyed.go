package project

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/hostgit"
	"github.com/paddock-sandbox/paddock/internal/paths"
)

// obeyedByGit lists the paths, existing or not, from which the host's git takes
// included configuration and hooks, and where the links among them lead. Each
// folder of hooks comes before its hooks. The git directory's own are not listed.
func obeyedByGit(git *hostgit.Session) (files []string) {
	for _, setting := range git.Config {
		switch section, _, name := setting.Split(); {
		case name == "path" && (section == "include" || section == "includeif"):
			files = append(files, hostgit.ExpandPath(setting.Value, filepath.Dir(setting.File)))
		case setting.Key == "core.hookspath":
			files = append(files, hooksIn(hostgit.ExpandPath(setting.Value, git.WorkTree))...)
		}
	}
	for _, file := range slices.Concat(files, hooksIn(filepath.Join(git.CommonDir, "hooks"))) {
		target := file
		// A link that leads nowhere yet names a file that a guest could make.
		if text, err := os.Readlink(file); err == nil {
			target = hostgit.ExpandPath(text, paths.Real(filepath.Dir(file)))
		}
		if target = paths.Real(target); target != file {
			files = append(files, target)
		}
	}
	return files
}

func hooksIn(dir string) []string {
	files := []string{dir}
	for _, name := range hookNames {
		files = append(files, filepath.Join(dir, name))
	}
	return files
}

// WarnOfGitFiles gives a warning to each change in a file that the repository at
// folder is set up to run or obey. Only the host knows these: they may have any name.
func WarnOfGitFiles(ctx context.Context, folder string, changes []api.Change) error {
	repo, _ := findRepository(folder)
	if repo == nil || len(changes) == 0 {
		return nil
	}
	git, err := hostgit.Open(ctx, repo, repo.WorkTree)
	if errors.Is(err, hostgit.ErrNoGit) {
		return nil
	}
	if err != nil {
		return gitFailure(repo.WorkTree, err)
	}
	defer git.Close()
	obeyed := map[string]bool{}
	for _, file := range obeyedByGit(git) {
		if name, inside := hostgit.Within(folder, file); inside {
			obeyed[strings.ToLower(name)] = true
		}
	}
	for i, change := range changes {
		if change.Warning == "" && obeyed[strings.ToLower(string(change.Path))] {
			changes[i].Warning = "your git runs it as a hook, or reads settings from it"
		}
	}
	return nil
}

// hookNames are the hooks that git runs in a repository that people work in.
var hookNames = strings.Fields(`applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit
	prepare-commit-msg commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-receive update
	proc-receive post-receive post-update reference-transaction push-to-checkout pre-auto-gc post-rewrite
	sendemail-validate fsmonitor-watchman post-index-change`)
