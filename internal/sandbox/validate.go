//go:build linux

package sandbox

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/paths"
)

const (
	maxShares   = 64
	maxEnvBytes = 1 << 20
	// maxVariableBytes is the most that Linux passes on in one variable.
	maxVariableBytes = 128<<10 - 1
)

const nameRule = "Use up to 63 letters, digits, dots, dashes and underscores, and begin with a letter or digit."

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)

// reservedTargets are the guest's folders that a share would break.
var reservedTargets = []string{"/proc", "/sys", "/dev", path.Dir(driver.AgentPath)}

func checkName(name string) error {
	if name != "" && !validName.MatchString(name) {
		return api.Errorf(api.Invalid, "%q cannot be a sandbox's name", name).WithHint(nameRule)
	}
	return nil
}

func checkEnv(env []api.Text) error {
	total := 0
	for _, pair := range env {
		name, _, ok := strings.Cut(string(pair), "=")
		if !ok || name == "" || strings.ContainsRune(string(pair), 0) {
			return api.Errorf(api.Invalid, "the variable %.40q is not NAME=value, or holds a NUL byte", name)
		}
		if total += len(pair); len(pair) > maxVariableBytes || total > maxEnvBytes {
			return api.Errorf(api.Invalid, "the variable %.40q is too large: the limit is 128 KiB each and 1 MiB in all", name).
				WithHint("Put the value in a file, and copy it in with `paddock cp`.")
		}
	}
	return nil
}

func checkWorkspace(w *api.Workspace) error {
	if w != nil && w.Workdir != "" && !filepath.IsLocal(string(w.Workdir)) {
		return api.Errorf(api.Invalid, "the working folder %q is not inside the workspace", w.Workdir)
	}
	return nil
}

// resolveShares checks shares, and replaces each source by the path that it leads to.
func resolveShares(shares []api.Share, dirs paths.Dirs) ([]api.Share, error) {
	if len(shares) > maxShares {
		return nil, api.Errorf(api.Invalid, "%d shares are too many: the limit is %d", len(shares), maxShares).
			WithHint("Share a folder that holds several of them.")
	}
	resolved := slices.Clone(shares)
	targets := map[api.Text]bool{}
	for i := range resolved {
		share := &resolved[i]
		source, err := resolveSource(string(share.Source), dirs)
		if err != nil {
			return nil, err
		}
		share.Source, share.Target = api.Text(source), api.Text(path.Clean(string(share.Target)))
		if err := checkTarget(string(share.Target)); err != nil {
			return nil, err
		}
		if targets[share.Target] {
			return nil, api.Errorf(api.Invalid, "%s is shared twice", share.Target).WithHint("Give it once.")
		}
		targets[share.Target] = true
	}
	return resolved, nil
}

func resolveSource(source string, dirs paths.Dirs) (string, error) {
	if !filepath.IsAbs(source) {
		return "", api.Errorf(api.Invalid, "the shared path %q is not absolute", source)
	}
	resolved, err := filepath.EvalSymlinks(source)
	var info os.FileInfo
	if err == nil {
		info, err = os.Stat(resolved)
	}
	if err != nil {
		return "", api.Errorf(api.Invalid, "cannot share %s: %w", source, err).WithHint("Check the path.")
	}
	if !info.IsDir() && !info.Mode().IsRegular() {
		return "", api.Errorf(api.Invalid, "cannot share %s: it is not a file or a folder", source).
			WithHint("Sockets, pipes and devices would be a way out of the sandbox.")
	}
	return resolved, dirs.CheckShare(resolved)
}

// checkShares refuses to start a sandbox whose shares have come to lead elsewhere.
// A guest that can write above one of them could have put a link in its way.
func checkShares(shares []api.Share, dirs paths.Dirs) error {
	for _, share := range shares {
		now, err := resolveSource(string(share.Source), dirs)
		if err != nil {
			return err
		}
		if now != string(share.Source) {
			return api.Errorf(api.Denied, "the shared path %s now leads to %s", share.Source, now).
				WithHint("Put it back, or make a new sandbox.")
		}
	}
	return nil
}

func checkTarget(target string) error {
	reserved := slices.ContainsFunc(reservedTargets, func(dir string) bool { return within(target, dir) })
	if !path.IsAbs(target) || target == "/" || reserved || strings.ContainsRune(target, 0) {
		return api.Errorf(api.Invalid, "nothing can be shared at %q", target).
			WithHint("Use an absolute path outside %s.", strings.Join(reservedTargets, ", "))
	}
	return nil
}

// within reports whether the clean absolute path p is dir or lies below it.
func within(p, dir string) bool {
	return p == dir || strings.HasPrefix(p, strings.TrimSuffix(dir, "/")+"/")
}
