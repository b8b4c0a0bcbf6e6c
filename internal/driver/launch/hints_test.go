//go:build linux

package launch

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// The packages, the GitHub Action and the hint each spell the profile out.
func TestTheAppArmorProfileIsTheSameEverywhere(t *testing.T) {
	comments := regexp.MustCompile(`(?m)^#.*`)
	var hint string
	for _, r := range hostRestrictions {
		if strings.Contains(r.sysctl, "apparmor") {
			_, hint, _ = strings.Cut(r.fix, "echo '")
			hint, _, _ = strings.Cut(hint, "' |")
		}
	}
	for file, daemon := range map[string]string{"dist/paddockd.apparmor": "@PREFIX@/libexec/paddock/paddockd", "scripts/action/prepare.sh": "%s"} {
		text, err := os.ReadFile("../../../" + file)
		if err != nil {
			t.Fatal(err)
		}
		words := strings.Join(strings.Fields(comments.ReplaceAllString(string(text), "")), " ")
		if want := strings.Replace(hint, "DAEMON", daemon, 1); want == hint || !strings.Contains(words, want) {
			t.Errorf("%s lacks %q", file, want)
		}
	}
}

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
