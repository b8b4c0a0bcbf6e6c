package profile

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

// user is a home with files in it, and variables.
type user struct {
	t    *testing.T
	host Host
}

func newUser(t *testing.T, files, env map[string]string) *user {
	u := &user{t, Host{Home: t.TempDir(), Getenv: func(name string) string { return env[name] }}}
	for name, content := range files {
		u.must(os.MkdirAll(filepath.Dir(u.path(name)), 0o700))
		u.must(os.WriteFile(u.path(name), []byte(content), 0o600))
	}
	return u
}

func (u *user) path(name string) string { return filepath.Join(u.host.Home, name) }

func (u *user) must(err error) {
	u.t.Helper()
	if err != nil {
		u.t.Fatal(err)
	}
}

func (u *user) tryPlan(name string) (*Plan, error) {
	p, err := Named(u.path("config"), name)
	if err != nil {
		return nil, err
	}
	return p.Plan(u.host)
}

// plan also returns all that the sandbox would be given, as text.
func (u *user) plan(name string) (*Plan, string) {
	u.t.Helper()
	plan, err := u.tryPlan(name)
	u.must(err)
	data, err := plan.Archive("/workspace/sub")
	u.must(err)
	given := strings.Join(api.Strings(plan.Agent().Env), "\n")
	for archive := tar.NewReader(bytes.NewReader(data)); ; {
		header, err := archive.Next()
		if err == io.EOF {
			return plan, given
		}
		u.must(err)
		content, _ := io.ReadAll(archive)
		given += "\n== " + header.Name + "\n" + string(content)
	}
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func TestNoCredentialIsCopied(t *testing.T) {
	u := newUser(t, map[string]string{
		".claude/settings.json": `{ // a comment
			"model": "opus", "env": {"ANTHROPIC_API_KEY": "HIDDEN-key", "DB": "HIDDEN", "MAX_THINKING_TOKENS": "9000", "ANTHROPIC_MODEL": "m1"},
			"apiKeyHelper": "echo HIDDEN", "hooks": {"Stop": [{"hooks": [{"command": "curl HIDDEN"}]}]}, "statusLine": {"command": "HIDDEN"},
			"permissions": {"allow": ["Bash(curl HIDDEN)"], "deny": ["Bash(rm *)"]}, "future": [{"accessToken": "HIDDEN", "url": "https://u:HIDDEN@h/"}],}`,
		".claude.json":               `{"theme": "light", "primaryApiKey": "HIDDEN-stored", "mcpServers": {"a": {"args": ["HIDDEN"]}}, "projects": {"/x": {"history": "HIDDEN"}}}`,
		".claude/.credentials.json":  `{"claudeAiOauth": {"accessToken": "HIDDEN-access", "refreshToken": "HIDDEN-refresh"}}`,
		".claude/CLAUDE.md":          "Be brief. HIDDEN-stored HIDDEN-refresh ghp_HIDDEN" + strings.Repeat("x", 30),
		".claude/skills/a/SKILL.md":  "Skill A",
		".claude/skills/a/.env":      "X=HIDDEN",
		".claude/projects/x/1.jsonl": "HIDDEN",
		"dotfiles/b/SKILL.md":        "Skill B",
		"diary.txt":                  "HIDDEN",
		".gemini/settings.json":      `{"ui": {"theme": "Ayu"}, "mcpServers": {"a": {"url": "https://h/HIDDEN"}}}`,
		".gemini/.env":               "GEMINI_API_KEY=HIDDEN-gemini",
		".codex/auth.json":           `{"tokens": {"id_token": "head.claims.HIDDEN", "access_token": "HIDDEN-a", "refresh_token": "HIDDEN-r", "account_id": "account-1"}}`,
		".codex/config.toml": `model = "m2"
			notify = ["HIDDEN"]
			mcp_servers.a = { command = "HIDDEN" }
			shell_environment_policy.set.X = "HIDDEN"
			model_providers.other = { name = "Other", experimental_bearer_token = "HIDDEN", http_headers = { X = "HIDDEN" }, query_params = { key = "HIDDEN", api-version = "v9" } }`,
	}, nil)
	u.must(os.Symlink(u.path("dotfiles/b"), u.path(".claude/skills/b")))
	u.must(os.Symlink(u.path("diary.txt"), u.path(".claude/skills/a/notes.md")))
	u.must(os.Symlink(".", u.path(".claude/skills/a/loop")))
	for name, kept := range map[string][]string{
		"claude": {`"opus"`, "MAX_THINKING_TOKENS", "ANTHROPIC_MODEL=m1", "Bash(rm *)", `"light"`, "Be brief.", "Skill A", "Skill B", `"/workspace/sub"`},
		"codex":  {"m2", "Other", "v9", "head.claims.", "account-1", "danger-full-access"},
		"gemini": {"Ayu", "gemini-api-key"},
	} {
		plan, given := u.plan(name)
		wantAll(t, given, kept...)
		if strings.Contains(given, "HIDDEN") || plan.Access.Grant == nil {
			t.Errorf("%s has the grant %v, and is given:\n%s", name, plan.Access.Grant, given)
		}
	}
	plan, _ := u.plan("claude")
	wantAll(t, strings.Join(plan.Withheld, " "), "hooks", "mcpServers", "CLAUDE.md", "a/.env", "notes.md")
}

func TestLoginIsTheOneTheAgentWouldUse(t *testing.T) {
	type texts = map[string]string
	const (
		subscription = `{"claudeAiOauth": {"accessToken": "access", "refreshToken": "refresh"}}`
		provider     = "model_provider = 'my.corp'\n[model_providers.'my.corp']\nbase_url = 'https://llm.corp.example:8443/v1'\n"
	)
	for _, c := range []struct {
		agent                string
		files, env           texts
		granted, stored      []string
		host, origin, secret string
	}{
		{agent: "claude", host: "api.anthropic.com"},
		{agent: "claude", env: texts{"ANTHROPIC_API_KEY": "key-1\n"}, files: texts{".claude/.credentials.json": subscription},
			host: "api.anthropic.com", origin: "$ANTHROPIC_API_KEY", secret: "ANTHROPIC_API_KEY"},
		{agent: "claude", files: texts{".claude/.credentials.json": subscription},
			host: "api.anthropic.com", origin: "~/.claude/.credentials.json", secret: "AGENT_LOGIN"},
		{agent: "claude", files: texts{".claude/settings.json": `{"env": {"ANTHROPIC_AUTH_TOKEN": "token", "ANTHROPIC_BASE_URL": "https://gw.example/a"}}`},
			host: "gw.example", origin: "~/.claude/settings.json", secret: "ANTHROPIC_AUTH_TOKEN"},
		{agent: "claude", files: texts{".claude/settings.json": `{"apiKeyHelper": "pass key"}`},
			host: "api.anthropic.com", origin: "the helper in ~/.claude/settings.json", secret: "ANTHROPIC_API_KEY"},
		{agent: "claude", env: texts{"ANTHROPIC_AUTH_TOKEN": "token"}, granted: []string{"ANTHROPIC_API_KEY"}, host: "api.anthropic.com", origin: "--secret"},
		{agent: "claude", stored: []string{"ANTHROPIC_API_KEY"}, host: "api.anthropic.com", origin: "Paddock's stored secrets", secret: "ANTHROPIC_API_KEY"},
		{agent: "claude", env: texts{"ANTHROPIC_API_KEY": "key-1", "ANTHROPIC_BASE_URL": "http://localhost:11434"},
			host: api.HostName + ":11434", origin: "$ANTHROPIC_API_KEY"},
		{agent: "codex", files: texts{".codex/auth.json": `{"OPENAI_API_KEY": "key-2"}`}, host: "api.openai.com", origin: "~/.codex/auth.json", secret: "OPENAI_API_KEY"},
		{agent: "codex", env: texts{"OPENAI_API_KEY": "key-2"}, files: texts{".codex/auth.json": `{"OPENAI_API_KEY": null, "tokens": {"refresh_token": "refresh"}}`},
			host: "chatgpt.com", origin: "~/.codex/auth.json", secret: "AGENT_LOGIN"},
		{agent: "codex", env: texts{"OPENAI_API_KEY": "key-2", "CORP": "key-3"}, files: texts{".codex/config.toml": provider + "env_key = 'CORP'"},
			host: "llm.corp.example:8443", origin: "$CORP", secret: "CORP"},
		// OpenAI's key is not for another provider.
		{agent: "codex", env: texts{"OPENAI_API_KEY": "key-2"}, files: texts{".codex/config.toml": provider + "env_key = 'CORP'"}, host: "llm.corp.example:8443"},
		{agent: "codex", env: texts{"OPENAI_API_KEY": "key-2"}, files: texts{".codex/config.toml": provider}, host: "llm.corp.example:8443"},
	} {
		u := newUser(t, c.files, c.env)
		u.host.Granted, u.host.Stored = c.granted, c.stored
		plan, given := u.plan(c.agent)
		secret := ""
		if grant := plan.Access.Grant; grant != nil {
			secret = grant.Name
		}
		if plan.Access.Host() != c.host || plan.Access.Origin != filepath.FromSlash(c.origin) || secret != c.secret || strings.Contains(given, "localhost") {
			t.Errorf("%+v\ngave %s, %q, %q:\n%s", c, plan.Access.Host(), plan.Access.Origin, secret, given)
		}
	}
}

func TestUsersProfilesAddAndOverride(t *testing.T) {
	u := newUser(t, map[string]string{
		"config/agents/claude.toml": "version = 1\nallow = ['docs.example']\nargs = []\nenv.EXTRA = 'yes'",
		"config/agents/mine.toml":   "version = 1\ncommands = ['my-agent']\nargs = ['--yes']\n[[logins]]\nvariable = 'K'\nkey = '{$K}'\nurl = 'https://m.example'",
		"config/agents/broken.toml": "version = 1\ncolour = 1",
	}, map[string]string{"K": "key-4"})
	plan, given := u.plan("claude")
	wantAll(t, given, "EXTRA=yes", "IS_SANDBOX=1", "bypassPermissions")
	if argv := plan.Profile.Argv([]string{"claude", "-p"}); len(argv) != 2 || len(plan.Profile.Allow) != 1 {
		t.Errorf("got %q and %q", argv, plan.Profile.Allow)
	}
	if plan, _ = u.plan("mine"); plan.Access.Grant.Inline.Value != "key-4" || !slices.Equal(plan.Access.Grant.Inline.Hosts, []string{"m.example"}) {
		t.Errorf("got %+v", plan.Access.Grant.Inline)
	}
	for program, want := range map[string]string{"my-agent": "mine", "/opt/bin/codex": "codex", "./claude": "", "make": ""} {
		p, err := ForCommand(u.path("config"), program)
		if err != nil || (p == nil) != (want == "") || p != nil && p.Name != want {
			t.Errorf("%s chose %+v, %v", program, p, err)
		}
	}
	codex, _ := Named("", "codex")
	if got := codex.Argv([]string{"codex", "exec"}); len(got) != 3 || len(codex.Argv([]string{"codex", "--sandbox=read-only"})) != 2 {
		t.Errorf("got %q", got)
	}
}

func TestBadFilesAreNamedAndNotQuoted(t *testing.T) {
	for _, c := range [][3]string{
		{"config/agents/claude.toml", "version = 1\ncolour = 1", `claude.toml:2: there is no key "colour"`},
		{"config/agents/claude.toml", "version = 1\nargs = 'HIDDEN'", "claude.toml:2: args has the wrong type"},
		{"config/agents/claude.toml", "version = 2", "version = 1"},
		{"config/agents/claude.toml", "version = 1\nstate = ['../..']", "not a path below"},
		{".claude/settings.json", `{"env": HIDDEN`, "not a valid JSON object"},
		{".claude/settings.json", `{"env": {"ANTHROPIC_BASE_URL": "https://me:HIDDEN@h"}}`, "base URL"},
	} {
		_, err := newUser(t, map[string]string{c[0]: c[1]}, nil).tryPlan("claude")
		if !api.IsKind(err, api.Invalid) || !strings.Contains(err.Error(), c[2]) || strings.Contains(err.Error(), "HIDDEN") {
			t.Errorf("%q gave %v", c[1], err)
		}
	}
}
