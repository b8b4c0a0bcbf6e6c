package project

import (
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/hostgit"
)

// Only the settings listed here reach a sandbox. None holds a credential or names a program.
var (
	plainSettings = []string{
		"user.name", "user.email", "core.filemode", "core.symlinks", "core.autocrlf", "core.eol", "core.safecrlf",
		"core.quotepath", "core.whitespace", "status.showuntrackedfiles", "status.renames", "diff.renames",
		"diff.ignoresubmodules", "init.defaultbranch", "merge.conflictstyle", "pull.rebase", "pull.ff", "push.default",
	}
	// wholeRepositorySettings make no sense in a subfolder's repository.
	wholeRepositorySettings = []string{
		"core.sparsecheckout", "core.sparsecheckoutcone", "submodule.active",
		"remote.*.fetch", "remote.*.promisor", "remote.*.partialclonefilter",
		"branch.*.merge", "branch.*.rebase", "submodule.*.active", "submodule.*.ignore",
	}
	urlSettings = []string{"remote.*.url", "remote.*.pushurl", "branch.*.remote", "branch.*.pushremote", "submodule.*.url"}
	// layoutSettings describe the host's .git, which the sandbox's need not resemble.
	layoutSettings = []string{"core.repositoryformatversion", "core.bare", "core.worktree", "core.splitindex", "core.fsmonitor"}
)

// lfsSettings are what `git lfs install` writes, whatever the host's own say.
var lfsSettings = hostgit.Config{
	{Key: "filter.lfs.clean", Value: "git-lfs clean -- %f"},
	{Key: "filter.lfs.smudge", Value: "git-lfs smudge --skip -- %f"},
}

// guestConfig returns the configuration of a repository in the sandbox, less
// that of its format, and whether credentials were held back from it.
func guestConfig(host hostgit.Config, isSubfolder, withCredentials bool) (config hostgit.Config, heldBack bool) {
	config = hostgit.Config{{Key: "core.bare", Value: "false"}, {Key: "core.logallrefupdates", Value: "true"}}
	for _, setting := range host {
		section, _, _ := setting.Split()
		if withCredentials && setting.Local && !setting.Doubtful {
			if !slices.Contains(layoutSettings, setting.Key) && !slices.Contains([]string{"extensions", "include", "includeif"}, section) {
				config = append(config, setting)
			}
			continue
		}
		value, ok := admitSetting(setting, isSubfolder)
		if ok {
			config = append(config, hostgit.Setting{Key: setting.Key, Value: value})
		}
		isLogin := section == "credential" || section == "http" || strings.Contains(setting.Key, "@")
		heldBack = heldBack || setting.Local && (isLogin || ok && value != setting.Value)
	}
	if host.Get("filter.lfs.clean") != "" {
		config = append(config, lfsSettings...)
	}
	// The guest's files have the host's sizes and times, but other inodes and owners.
	return append(config, hostgit.Setting{Key: "core.checkstat", Value: "minimal"},
		hostgit.Setting{Key: "core.trustctime", Value: "false"}), heldBack
}

func admitSetting(setting hostgit.Setting, isSubfolder bool) (value string, ok bool) {
	section, subsection, name := setting.Split()
	key := setting.Key
	if subsection != "" {
		key = section + ".*." + name
	}
	switch {
	case slices.Contains(plainSettings, key):
		// People do keep their identity in included files.
		return setting.Value, !setting.Doubtful || section == "user"
	case isSubfolder || !setting.Local || setting.Doubtful || strings.Contains(subsection, ":"):
		return "", false
	case slices.Contains(urlSettings, key):
		value = withoutLogin(setting.Value)
		return value, value != ""
	}
	return setting.Value, slices.Contains(wholeRepositorySettings, key)
}

// withoutLogin strips the password, token and query from a remote's address. It
// returns "" for a helper's address, which could hold anything.
func withoutLogin(address string) string {
	scheme, rest, isURL := strings.Cut(address, "://")
	if !isURL {
		scheme, rest = "", address
	}
	if before, _, _ := strings.Cut(address, "/"); strings.Contains(before, "::") && !strings.Contains(before, "[") {
		return ""
	}
	// People leave a slash or a question mark in a password unescaped, so the last @ ends it.
	if at := strings.LastIndexByte(rest, '@'); at >= 0 && (isURL && scheme != "file" || !isURL && strings.Contains(rest[:at], ":")) {
		if isAccount := strings.Contains(scheme, "ssh") && !strings.Contains(rest[:at], ":"); !isAccount {
			rest = rest[at+1:]
		}
	}
	if !isURL {
		return rest
	}
	if end := strings.IndexAny(rest, "?#"); end >= 0 {
		rest = rest[:end]
	}
	return scheme + "://" + rest
}
