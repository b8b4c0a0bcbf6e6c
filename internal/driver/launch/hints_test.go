//go:build linux

package launch

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRestrictionsGetTheirOwnFix(t *testing.T) {
	for _, c := range []struct {
		sysctl, value string
		isRoot        bool
		want          string
	}{
		{"kernel/apparmor_restrict_unprivileged_userns", "1\n", false, "apparmor_parser"},
		{"kernel/apparmor_restrict_unprivileged_userns", "1\n", true, ""},
		{"kernel/apparmor_restrict_unprivileged_userns", "0\n", false, ""},
		{"kernel/unprivileged_userns_clone", "0\n", false, "unprivileged_userns_clone=1"},
		{"user/max_user_namespaces", "0\n", true, "max_user_namespaces="},
	} {
		procSys := t.TempDir()
		path := filepath.Join(procSys, c.sysctl)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(c.value), 0o644); err != nil {
			t.Fatal(err)
		}
		if fix := restrictionFix(procSys, c.isRoot); !strings.Contains(fix, c.want) || (fix == "") != (c.want == "") {
			t.Errorf("%+v: got %q", c, fix)
		}
	}
}
