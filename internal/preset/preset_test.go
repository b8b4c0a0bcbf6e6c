package preset

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

func catalogOf(t *testing.T, files map[string]string, environ ...string) *Catalog {
	root := t.TempDir()
	for name, content := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return &Catalog{dir: filepath.Join(root, "presets"), machine: machine{root: root, home: filepath.Join(root, "home"), environ: environ}}
}

func allows(t *testing.T, p *Preset, method, host, path string) bool {
	compiled, err := policy.New(api.Network{Allow: p.Rules})
	if err != nil {
		t.Fatal(err)
	}
	return compiled.Request(policy.To(host, 443), policy.Request{Method: method, Target: path}).Allow
}

func TestMirrorsAllowDownloadsAndLeaveLoginsOutside(t *testing.T) {
	const url = "https://me:hunter2@mirror.example/r"
	c := catalogOf(t, map[string]string{
		"home/.npmrc":                      "registry=" + url + "/\r\n//mirror.example/:_authToken=hunter2\n@a:registry=https://b.example/${NPM_TOKEN}/\n",
		"home/.config/go/env":              "GOPROXY=" + url + ",direct\nGOSUMDB=off\n",
		"etc/pip.conf":                     "[global]\nindex_url = " + url + "\n",
		"home/.cargo/config.toml":          "[source.crates-io]\nreplace-with='m'\n[registries.m]\nindex='sparse+" + url + "/'\ntoken='hunter2'\n",
		"home/.condarc":                    "channels:\n  - https://mirror.example/t/hunter2/r\n",
		"etc/apt/sources.list":             "# deb " + url + " old\ndeb [arch=amd64] " + url + " stable main\n",
		"etc/apt/sources.list.d/a.sources": "Types: deb\n# " + url + "\nURIs: " + url + "\nSuites: stable\n",
	}, "NPM_TOKEN=hunter2")
	for tool := range strings.FieldsSeq("npm go pypi cargo conda apt") {
		p, err := c.Resolve(tool)
		if err != nil {
			t.Fatal(err)
		}
		inside := fmt.Sprint(p.Env)
		for _, setup := range p.Setups {
			inside += fmt.Sprintf("%s", setup.Files())
		}
		if !strings.Contains(inside, "https://mirror.example/r") || strings.Contains(inside+fmt.Sprint(p.Rules, p.Notes), "hunter2") {
			t.Errorf("@%s: %v gives the sandbox %s", tool, p.Rules, inside)
		}
		if !allows(t, p, "GET", "mirror.example", "/r/x") || allows(t, p, "PUT", "mirror.example", "/r/x") || allows(t, p, "POST", "mirror.example", "/r/") {
			t.Errorf("@%s: %v", tool, p.Rules)
		}
		if audit := allows(t, p, "POST", "mirror.example", "/r/-/npm/v1/security/advisories/bulk"); audit != (tool == "npm") {
			t.Errorf("@%s: audit is %v", tool, audit)
		}
	}
}

func TestGitHubIsReadOnly(t *testing.T) {
	p, err := catalogOf(t, nil).Resolve("github")
	if err != nil {
		t.Fatal(err)
	}
	if !allows(t, p, "POST", "github.com", "/o/r.git/git-upload-pack") || !allows(t, p, "GET", "api.github.com", "/repos/o/r") ||
		allows(t, p, "POST", "github.com", "/o/r.git/git-receive-pack") || allows(t, p, "POST", "api.github.com", "/graphql") ||
		allows(t, p, "POST", "api.github.com", "/repos/o/r/issues/1/comments") {
		t.Error(p.Rules)
	}
}

func TestUsersAddPresets(t *testing.T) {
	c := catalogOf(t, map[string]string{
		"presets/work.toml": "allow = ['a.example', '@openai', '@work']", "presets/openai.toml": "allow = ['b.example']",
		"presets/typo.toml": "\nalow = ['a.example']",
	})
	if p, err := c.Resolve("work"); err != nil || fmt.Sprint(p.Rules) != "[a.example api.openai.com:443 b.example]" {
		t.Errorf("%v, %v", p.Rules, err)
	}
	for _, name := range c.Names() {
		if _, err := c.Resolve(name); (err != nil) != (name == "typo") || err != nil && !strings.Contains(err.Error(), "typo.toml:2") {
			t.Errorf("@%s: %v", name, err)
		}
	}
}
