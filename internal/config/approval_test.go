package config

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

// usable loads a project's file, and reports whether its settings are handed out.
func usable(t *testing.T, home, project string) (*Project, bool) {
	t.Helper()
	files, err := Load(home, project)
	must(t, err)
	settings, err := files.Settings()
	if err != nil && (!api.IsKind(err, api.Denied) || settings != nil) {
		t.Fatalf("got %v with %v", err, settings)
	}
	return files.Projects[0], err == nil
}

func TestWhatNeedsApproval(t *testing.T) {
	for _, c := range []struct{ user, harmless, widening string }{
		{"", "", "share = ['/etc']"},
		{"", "mount = false", "mount = 'ro'"},
		{"mount = 'ro'", "mount = 'ro'", "mount = 'rw'"},
		{"", "exclude = ['.env']", "include = ['.env']"},
		{"", "exclude = ['a']", "exclude = [' !a']"},
		{"", "no-workspace = true", "workspace = '..'"},
		{"no-workspace = true", "", "no-workspace = false"},
		{"", "env = ['A=b']", "env = ['AWS_SECRET_ACCESS_KEY']"},
		{"", "[env]\nA = ''", "env-file = '.env'"},
		{"", "isolation = 'microvm'", "isolation = 'container'"},
		{"isolation = 'microvm'", "", "isolation = 'gvisor'"},
		{"", "image = 'host'", "image = 'another-project'"},
		{"", "memory = '1G'", "memory = '64G'"},
		{"memory = '512M'", "memory = '256M'", "memory = '1G'"},
		{"disk = '100G'", "disk = '100G'", "disk = '101G'"},
		{"cpus = 1", "cpus = 0.5", "cpus = 2"},
		{"", "pids = 100", "pids = 100000"},
		{"timeout = '1h'", "timeout = '1m'", "timeout = 0"},
	} {
		home, project := t.TempDir(), t.TempDir()
		write(t, home, FileName, c.user)
		for content, want := range map[string]bool{c.harmless: true, c.widening: false} {
			write(t, project, FileName, content)
			if _, got := usable(t, home, project); got != want {
				t.Errorf("user %q, project %q: usable = %v", c.user, content, got)
			}
		}
	}
}

func TestANewKeyNeedsApprovalUnlessItSaysOtherwise(t *testing.T) {
	if newProject(t.TempDir(), FileName, Settings{{Key: &Key{Name: "allow"}, Value: "*"}}, nil).Approved() {
		t.Error("a key with no rule passed as harmless")
	}
}

func TestApprovalLastsUntilTheRequestsChange(t *testing.T) {
	const approved = "share = ['data']\ninclude = ['keys/']\nexclude = ['keys/prod']\n"
	edit := func(content string) func(*Project, string) {
		return func(_ *Project, dir string) { write(t, dir, FileName, content) }
	}
	for name, c := range map[string]struct {
		change func(p *Project, dir string)
		lasts  bool
	}{
		"harmless edit":     {edit("# moved\nexclude = 'keys/prod'\nmemory = '1G'\ninclude = 'keys/'\nshare = './data:ro'"), true},
		"new request":       {edit(approved + "mount = true"), false},
		"made writable":     {edit("share = ['data:rw']\ninclude = ['keys/']\nexclude = ['keys/prod']\n"), false},
		"exclusion dropped": {edit("share = ['data']\ninclude = ['keys/']\n"), false},
		"path now a link":   {func(_ *Project, dir string) { must(t, os.Symlink("/etc", filepath.Join(dir, "data"))) }, false},
		"revoked":           {func(p *Project, _ string) { must(t, p.Revoke()) }, false},
		"record damaged":    {func(p *Project, _ string) { must(t, os.Truncate(p.approvalFile, 20)) }, false},
	} {
		home, dir := t.TempDir(), t.TempDir()
		write(t, dir, FileName, approved)
		project, _ := usable(t, home, dir)
		must(t, project.Approve())
		if _, ok := usable(t, home, dir); !ok {
			t.Fatal("the approval did not count")
		}
		c.change(project, dir)
		if _, ok := usable(t, home, dir); ok != c.lasts {
			t.Errorf("%s: usable = %v", name, ok)
		}
	}
}

func TestApprovalIsForOneFolder(t *testing.T) {
	home, first, second := t.TempDir(), t.TempDir(), t.TempDir()
	must(t, os.Symlink(write(t, first, FileName, "mount = true"), filepath.Join(second, FileName)))
	project, _ := usable(t, home, first)
	must(t, project.Approve())
	if _, ok := usable(t, home, second); ok {
		t.Error("another folder borrowed the approval")
	}
}
