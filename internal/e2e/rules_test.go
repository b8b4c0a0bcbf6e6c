//go:build linux

package e2e

import (
	"path/filepath"
	"testing"
)

func TestAnApprovalCoversWhatAPresetMeans(t *testing.T) {
	e := NewOrdinary(t)
	e.Lab()
	preset := filepath.Join(e.PaddockHome, "presets", "work.toml")
	e.WriteFile(preset, "allow = ['a.example']\n")
	e.WriteFile("paddock.toml", "allow = ['@work']\n")
	e.Run("run", "--", "true").WantStatus(125).WantInStderr("which means a.example", "paddock config approve")
	e.Must("config", "approve")
	e.Run("run", "--", "true").WantStatus(0)
	e.WriteFile(preset, "allow = ['a.example', '*']\n")
	e.Run("run", "--", "true").WantStatus(125).WantInStderr("which means a.example, *")
	e.Run("create", "--no-project-config", "--allow", "@nmp").WantStatus(1).WantInStderr("Did you mean @npm?")
}

func TestAPresetPointsItsToolAtTheMirror(t *testing.T) {
	e := NewOrdinary(t)
	e.Lab()
	e.WriteFile(filepath.Join(e.Home, ".condarc"), "channel_alias: https://me:hunter2@mirror.example/conda\n")
	e.Run("run", "--allow", "@conda", "--", "cat", "/etc/conda/.condarc").
		WantStatus(0).WantStdout("channel_alias: https://mirror.example/conda\n").WantInStderr("your login for mirror.example stays outside")
	e.Run("run", "--", "cat", "/etc/conda/.condarc").WantStatus(1)
}

func TestRulesPresetsAndTheLogFromTheCommandLine(t *testing.T) { eachLink(t, rulesPresetsAndTheLog) }

func rulesPresetsAndTheLog(t *testing.T, e *Env) {
	l := e.Lab()
	mirror, other := l.HTTPS("mirror.example", nil), l.HTTPS("other.example", nil)
	e.WriteFile(filepath.Join(e.Home, ".npmrc"), "registry=https://mirror.example/npm/\n")
	e.Run("run", "--name", "dev", "--allow", "@npm", "--", "sh", "-c",
		`curl -fs "$npm_config_registry"pkg; curl -fs -X PUT "$npm_config_registry"pkg; curl -fs https://other.example/; true`).
		WantStatus(0).WantStdout("hello from mirror.example\n").WantInStderr("--allow 'PUT mirror.example:443/npm/pkg'", "--allow other.example")
	e.Run("net", "explain", "dev", "https://other.example/").WantStatus(0).WantInStdout("deny", "paddock net allow dev other.example:443")
	if len(mirror.Requests()) != 1 || other.Connections() != 0 || l.Asked("other") {
		t.Fatalf("something refused got out: %v, %d, %v", mirror.Requests(), other.Connections(), l.Questions())
	}
	e.Run("net", "suggest", "dev").WantInStdout(`"@npm",`, "# was blocked")

	fetch := func() Result { return e.Run("exec", "dev", "--", "curl", "-fs", "https://other.example/") }
	follower := e.Command("net", "log", "-f", "dev").Start()
	e.Must("net", "allow", "dev", "other.example")
	fetch().WantStatus(0)
	follower.Expect("a rule allows it: other.example")
	e.Must("net", "deny", "dev", "other.example")
	if refused := fetch(); refused.Status == 0 || other.Connections() != 1 {
		t.Fatalf("deny does not win: %s", refused)
	}
	e.Run("inspect", "dev").WantInStdout("@npm", "Deny")
	e.Must("net", "rm", "--deny", "dev", "other.example")
	fetch().WantStatus(0)
	e.Must("rm", "--force", "dev")
	follower.Wait().WantStatus(0)
	e.Run("net", "log", "--json", "dev").WantStatus(0).WantInStdout(`"host":"mirror.example","port":443,"verdict":"deny"`)
}
