package untrusted

import (
	"io/fs"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/paths"
)

// CheckPath refuses the absolute path of a flag if a link in a checkout says where it leads.
// A checkout is one of the folders or, if that is in a repository, all of the repository.
func CheckPath(flag, path string, folders ...string) error {
	for step := filepath.Clean(path); step != filepath.Dir(step); step = filepath.Dir(step) {
		if info, err := os.Lstat(step); err != nil || info.Mode()&fs.ModeSymlink == 0 {
			continue
		}
		for _, folder := range folders {
			if within, err := filepath.Rel(checkoutOf(folder), paths.Real(filepath.Dir(step))); err == nil && filepath.IsLocal(within) {
				return api.Errorf(api.Denied, "--untrusted refuses --%s %s, since a link in the checkout says where it is", flag, path).
					WithHint("Name a path that has no link in it, or one outside the checkout.")
			}
		}
	}
	return nil
}

func checkoutOf(folder string) string {
	for dir := folder; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return paths.Real(dir)
		}
	}
	return paths.Real(folder)
}
