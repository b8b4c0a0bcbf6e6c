package paths

import (
	"path/filepath"

	"github.com/paddock-sandbox/paddock/api"
)

// CheckShare refuses a path, absolute and free of links, through which a guest would
// reach other sandboxes' files, the settings and approvals that decide what the
// next sandbox may do, or the host's kernel.
func (d Dirs) CheckShare(shared string) error {
	for _, own := range []struct{ dir, what string }{
		{d.Data, "Paddock's own state"}, {d.Config, "Paddock's own state"},
		{"/proc", "the host's processes"}, {"/sys", "the host's kernel"},
	} {
		if exposes(shared, own.dir) {
			return api.Errorf(api.Denied, "cannot share %s: that would expose %s in %s", shared, own.what, own.dir).
				WithHint("Share only the folders that the sandbox needs, outside that one.")
		}
	}
	return nil
}

func exposes(shared, dir string) bool {
	if resolved := Real(dir); holds(resolved, shared) || holds(shared, resolved) {
		return true
	}
	// Whoever can write a link on the way to dir can redirect it.
	for step := dir; step != filepath.Dir(step); step = filepath.Dir(step) {
		if holds(shared, Real(filepath.Dir(step))) {
			return true
		}
	}
	return false
}

// holds reports whether path is dir or lies below it.
func holds(dir, path string) bool {
	rest, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rest)
}

// Real follows the links in an absolute path, as far as the path exists.
func Real(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(Real(parent), filepath.Base(path))
	}
	return path
}

// KeyFolders are the folders, below a home, in which people keep keys and logins.
var KeyFolders = []string{
	".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".password-store", ".secrets", ".mozilla", ".pki",
	".config/gcloud", ".config/gh", ".config/op", ".local/share/keyrings",
}
