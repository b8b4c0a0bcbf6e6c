//go:build linux

package hostimage

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

// Every file in shown must be there, and none of secret, which all hold the canary.
var toolCases = []struct {
	name, path     string
	vars, wantEnv  []string
	shown, present []string
	secret         string
}{
	{
		name: "pyenv", path: "~/.pyenv/shims", vars: []string{"PYENV_VERSION=3.12"},
		shown:   []string{"~/.pyenv/shims/python #!/bin/bash", "~/.pyenv/libexec/pyenv #!/bin/bash", "~/.pyenv/version 3.12", "~/.pyenv/versions/3.12/bin/python ELF"},
		secret:  "~/.pyenv/.git/config ~/.pyenv/plugins/x/.git/config ~/.pyenv/versions/3.12/pip.conf",
		wantEnv: []string{"PYENV_ROOT=~/.pyenv", "PYENV_VERSION=3.12"},
	},
	{
		name: "pyenv moved, with its versions on another disk", path: "/data/py/shims", vars: []string{"PYENV_ROOT=/data/py"},
		shown:   []string{"/data/py/shims/python #!/bin/bash", "/big/versions/3.12/bin/python ELF"},
		present: []string{"/data/py/versions -> /big/versions"},
		secret:  "/data/other /big/other /big/versions/3.12/pip.conf", wantEnv: []string{"PYENV_ROOT=/data/py"},
	},
	{
		name: "nvm", path: "~/.nvm/versions/node/v22/bin",
		shown:  []string{"~/.nvm/versions/node/v22/bin/node ELF", "~/.nvm/versions/node/v22/lib/node_modules/npm/cli.js x", "~/.nvm/nvm.sh x"},
		secret: "~/.npmrc ~/.nvm/.npmrc ~/.nvm/versions/node/v22/etc/npmrc", wantEnv: []string{"NVM_DIR=~/.nvm"},
	},
	{
		name: "rustup", path: "~/.cargo/bin",
		shown: []string{
			"~/.cargo/bin/rustup ELF", "~/.cargo/bin/cargo -> rustup", "~/.rustup/settings.toml x",
			"~/.rustup/toolchains/stable/bin/rustc ELF", "~/.cargo/registry/src/index.crates.io-1949/serde/lib.rs x",
		},
		secret:  "~/.cargo/credentials.toml ~/.cargo/config.toml ~/.cargo/git/db/x/config ~/.cargo/registry/src/corp-1/x/lib.rs",
		wantEnv: []string{"CARGO_HOME=~/.cargo", "RUSTUP_HOME=~/.rustup"},
	},
	{
		name: "rustup below /usr", path: "/usr/local/cargo/bin", vars: []string{"CARGO_HOME=/usr/local/cargo", "RUSTUP_HOME=/usr/local/rustup"},
		shown:  []string{"/usr/local/cargo/bin/cargo ELF", "/usr/local/rustup/settings.toml x"},
		secret: "/usr/local/cargo/credentials.toml", wantEnv: []string{"RUSTUP_HOME=/usr/local/rustup"},
	},
	{
		name: "mise", path: "~/.local/share/mise/shims",
		shown:   []string{"~/.local/bin/mise ELF", "~/.local/share/mise/shims/node -> ~/.local/bin/mise", "~/.local/share/mise/installs/node/22/bin/node ELF"},
		present: []string{"~/.config/mise/config.toml [tools]\nnode = {version = '22', token = 'CANARY'}\n[env]\nKEY = 'CANARY'"},
		secret:  "~/.local/share/other/data", wantEnv: []string{"MISE_DATA_DIR=~/.local/share/mise"},
	},
	{
		name: "asdf", path: "~/.asdf/shims",
		shown:  []string{"~/.asdf/shims/node #!/bin/bash", "~/.asdf/installs/nodejs/22/bin/node ELF"},
		secret: "~/.asdf/installs/nodejs/22/etc/npmrc ~/.asdfrc", wantEnv: []string{"ASDF_DATA_DIR=~/.asdf"},
	},
	{
		name: "a uv tool on uv's Python", path: "~/.local/bin",
		shown: []string{
			"~/.local/bin/ruff -> ~/.local/share/uv/tools/ruff/bin/ruff",
			"~/.local/share/uv/tools/ruff/bin/ruff #!~/.local/share/uv/tools/ruff/bin/python",
			"~/.local/share/uv/tools/ruff/bin/python -> ~/.local/share/uv/python/cpython-3.13/bin/python3",
			"~/.local/share/uv/python/cpython-3.13/bin/python3 ELF", "~/.local/share/uv/python/cpython-3.13/lib/os.py x",
		},
		secret: "~/.local/share/uv/credentials/credentials.toml ~/.local/share/uv/tools/ruff/uv-receipt.toml",
	},
	{
		name: "a pipx tool on pyenv's Python", path: "~/.local/bin",
		shown: []string{
			"~/.local/bin/black -> ../pipx/venvs/black/bin/black", "~/.local/pipx/venvs/black/pyvenv.cfg x",
			"~/.local/pipx/venvs/black/bin/black #!/bin/sh\n'''exec' \"~/.local/pipx/venvs/black/bin/python\" \"$0\"",
			"~/.local/pipx/venvs/black/bin/python -> ~/.pyenv/versions/3.12/bin/python",
			"~/.pyenv/versions/3.12/bin/python ELF", "~/.pyenv/versions/3.12/lib/os.py x",
		},
		secret: "~/.local/pipx/venvs/black/pipx_metadata.json ~/.local/pipx/logs/cmd.log",
	},
	{
		name: "pip --user", path: "~/.local/bin",
		shown:  []string{"~/.local/bin/tox #!/usr/bin/python3", "~/.local/lib/python3.11/site-packages/tox.py x"},
		secret: "~/.config/pip/pip.conf ~/.local/lib/other ~/.local/share/x", wantEnv: []string{"PYTHONUSERBASE=~/.local"},
	},
	{
		name: "claude", path: "~/.local/bin",
		shown:  []string{"~/.local/bin/claude -> ~/.local/share/claude/versions/2.1", "~/.local/share/claude/versions/2.1 ELF"},
		secret: "~/.claude/.credentials.json ~/.claude.json ~/.local/share/claude/other",
	},
	{
		name: "npm's own prefix", path: "~/.npm-global/bin",
		shown: []string{
			"~/.npm-global/bin/codex -> ../lib/node_modules/codex/cli.js",
			"~/.npm-global/lib/node_modules/codex/cli.js #!/usr/bin/env node", "~/.npm-global/lib/node_modules/codex/lib.js x",
		},
		secret: "~/.npm-global/etc/npmrc ~/.codex/auth.json",
	},
	{
		name: "fnm, through its link in /run", path: "/run/user/7/fnm_multishells/1/bin",
		present: []string{"/run/user/7/fnm_multishells/1 -> ~/.local/share/fnm/aliases/default", "~/.local/share/fnm/aliases/default -> ../node-versions/v22/installation"},
		shown:   []string{"~/.local/share/fnm/node-versions/v22/installation/bin/node ELF"},
		secret:  "/run/user/7/token ~/.local/share/fnm/node-versions/v22/installation/etc/npmrc",
	},
	{
		name: "volta", path: "~/.volta/bin", shown: []string{"~/.volta/bin/node ELF", "~/.volta/tools/image/node/22/bin/node ELF"},
		secret: "~/.volta/hooks.json ~/.volta/log/x", wantEnv: []string{"VOLTA_HOME=~/.volta"},
	},
	{name: "bun", path: "~/.bun/bin", shown: []string{"~/.bun/bin/bun ELF"}, secret: "~/.bunfig.toml ~/.bun/install/cache/corp/x"},
	{
		name: "sdkman", path: "~/.sdkman/candidates/java/current/bin", vars: []string{"JAVA_HOME=~/.sdkman/candidates/java/current"},
		present: []string{"~/.sdkman/candidates/java/current -> 21"}, shown: []string{"~/.sdkman/candidates/java/21/bin/java ELF"},
		secret: "~/.m2/settings.xml ~/.sdkman/candidates/maven/3/conf/settings.xml", wantEnv: []string{"JAVA_HOME=~/.sdkman/candidates/java/current"},
	},
	{
		name: "homebrew", path: "/home/linuxbrew/.linuxbrew/bin",
		shown:  []string{"/home/linuxbrew/.linuxbrew/bin/jq -> ../Cellar/jq/1/bin/jq", "/home/linuxbrew/.linuxbrew/Cellar/jq/1/bin/jq ELF"},
		secret: "/home/linuxbrew/.linuxbrew/etc/npmrc /home/linuxbrew/.linuxbrew/var/postgres/data",
	},
	{
		name: "a conda environment", path: "~/miniforge3/envs/ml/bin",
		shown:  []string{"~/miniforge3/envs/ml/bin/python ELF", "~/miniforge3/envs/ml/lib/libz.so x"},
		secret: "~/miniforge3/envs/ml/conda-meta/history ~/miniforge3/envs/ml/.condarc ~/miniforge3/envs/ml/etc/conda/activate.d/keys.sh ~/miniforge3/.condarc",
	},
	{
		name: "go, with its module cache", path: "~/sdk/go1.27/bin:~/go/bin", vars: []string{"GONOSUMDB=*.corp.example"},
		shown: []string{
			"~/sdk/go1.27/bin/go ELF", "~/sdk/go1.27/pkg/tool/compile ELF", "~/go/bin/gopls ELF", "~/go/pkg/sumdb/latest x",
			"~/go/pkg/mod/example.com/open@v1/a.go x", "~/go/pkg/mod/cache/download/example.com/open/@v/v1.mod x",
		},
		present: []string{"~/.config/go/env GOPRIVATE=example.com/Acme,example.com/one\nGOPROXY=https://a:CANARY@proxy.example"},
		secret: "~/go/src/mine/main.go ~/go/pkg/mod/cache/vcs/1/config ~/go/pkg/mod/example.com/!acme/x@v1/a.go ~/go/pkg/mod/example.com/one@v2/a.go " +
			"~/go/pkg/mod/cache/download/example.com/!acme/x/@v/v1.zip ~/go/pkg/mod/git.corp.example/y@v1/a.go",
		wantEnv: []string{"GOMODCACHE=~/go/pkg/mod", "GOPATH=~/go"},
	},
	{
		name: "nix", path: "~/.nix-profile/bin",
		present: []string{"~/.nix-profile -> /nix/var/profiles/1", "/nix/var/profiles/1 -> /nix/store/a-env"},
		shown:   []string{"/nix/store/a-env/bin/rg -> /nix/store/b-rg/bin/rg", "/nix/store/b-rg/bin/rg ELF"}, secret: "/nix/var/db",
	},
	{
		name: "packages in /opt", path: "/opt/zig:/opt/gradle/bin",
		shown: []string{
			"/opt/zig/zig ELF", "/opt/zig/lib/std.zig x", "/opt/gradle/bin/gradle #!/bin/sh", "/opt/gradle/lib/a.jar x",
			"/usr/bin/chrome -> /etc/alternatives/chrome", "/etc/alternatives/chrome -> /opt/google/chrome/chrome",
			"/opt/google/chrome/chrome ELF", "/opt/google/chrome/data.pak x",
		},
		secret: "/opt/app/config /opt/google/other /opt/gradle/etc/npmrc",
	},
	{
		name: "~/bin, kept with the dotfiles", path: "~/bin",
		present: []string{"~/bin -> dotfiles/bin", "~/dotfiles/.git/HEAD x", "~/dotfiles/bin/mine -> ~/src/mine/out/mine", "~/src/mine/.git/HEAD x"},
		shown:   []string{"~/dotfiles/bin/hello #!/bin/sh", "~/src/mine/out/mine ELF"},
		secret:  "~/dotfiles/bin/.env ~/dotfiles/bin/old/token ~/dotfiles/netrc ~/src/mine/main.c ~/src/mine/out/key",
	},
}

func TestToolsComeWithoutCredentials(t *testing.T) {
	for _, c := range toolCases {
		t.Run(c.name, func(t *testing.T) {
			m := newMachine(t, slices.Concat(c.shown, c.present)...).withPath(c.path, c.vars...)
			for secret := range strings.FieldsSeq(c.secret) {
				m.add(secret + " " + canary)
			}
			v := m.view()
			for _, file := range c.shown {
				v.wantFiles(strings.Fields(file)[0])
			}
			for _, dir := range filepath.SplitList(m.tools.Path) {
				if !slices.Contains(v.path(), dir) || !v.flat.isDir(v.flat.resolve(dir).real) {
					t.Errorf("%s is not usable in the PATH %q", dir, v.path())
				}
			}
			v.wantEnv(c.wantEnv...)
			v.wantNoCanary()
		})
	}
}

func TestToolsThatPathDoesNotReachStayOut(t *testing.T) {
	m := newMachine(t, "~/.cargo/bin/cargo ELF"+canary, "/opt/x/bin/x ELF"+canary, "/nix/store/a/x "+canary)
	m.view().wantNoCanary()
	if found := m.withPath("~/.cargo/bin:/opt/x/bin:/nix/store/a").view().canaries(); len(found) != 3 {
		t.Errorf("control: with them on PATH, found only %q", found)
	}
}

func TestNoPathEntryOrLinkExposesAFolder(t *testing.T) {
	secrets := []string{
		"~/notes", "~/.ssh/id", "~/.local/share/app/token", "~/.local/lib/token", "~/.config/app/token", "/tmp/secret", "/etc/shadow",
		"~/src/app/.env", "~/src/app/bin/config", "~/src/app/.venv/lib/x", "/opt/app/.env", "/opt/app/bin/config", "/opt/loose",
	}
	programs := []string{"~/run", "/tmp/run", "~/src/app/bin/run", "~/.ssh/bin/run", "~/.ssh/askpass", "/opt/app/bin/run"}
	for name, c := range map[string]struct {
		path        string
		files, vars []string
	}{
		"relative":          {path: ".::bin:../.."},
		"wide folders":      {path: "/:~:~/:/home:/tmp:/etc:/opt:~/.ssh:~/.ssh/bin:~/.local:~/.local/share:~/.config:/usr/../home/ada:/proc/1/root"},
		"projects":          {path: "~/src/app:~/src/app/bin:~/src/app/.venv/bin:/opt/app:/opt/app/bin", files: []string{"~/src/app/.venv/pyvenv.cfg x", "~/src/app/.venv/bin/python ELF"}},
		"bin is the home":   {path: "~/bin:~/.local/bin", files: []string{"~/bin -> .", "~/.local/bin -> /tmp"}},
		"parts are links":   {path: "~/.pyenv/shims", files: []string{"~/.pyenv/shims/x x", "~/.pyenv/versions -> ..", "~/.pyenv/plugins -> ../.ssh", "~/.pyenv/bin -> ../src/app/bin", "~/.pyenv/version -> ../notes"}},
		"variables go wide": {path: "~:~/src/app/bin:/tmp", vars: []string{"PYENV_ROOT=~", "CARGO_HOME=~/src/app", "GOBIN=~", "JAVA_HOME=~/src/app", "NVM_DIR=/", "PNPM_HOME=/tmp"}},
		"cache goes wide":   {path: "/usr/bin", files: []string{"/usr/bin/go ELF", "~/cache/download/x x"}, vars: []string{"GOMODCACHE=~", "GOPATH=/"}},
		"~/.local a prefix": {path: "~/.local/bin", files: []string{"~/.local/bin/node ELF", "~/.local/include/node/node.h x", "~/.local/pyvenv.cfg x"}},
		"links": {path: "~/.local/bin", files: []string{
			"~/.local/bin/a -> ~", "~/.local/bin/b -> ~/notes", "~/.local/bin/c -> ~/.ssh/id", "~/.local/bin/d -> ~/.ssh/askpass",
			"~/.local/bin/e -> /etc/shadow", "~/.local/bin/f -> f", "~/.local/bin/g -> /", "~/.local/bin/h #!~/notes",
			"~/.local/bin/i -> ~/src/app/.venv/bin/python", "~/src/app/.venv/pyvenv.cfg x", "~/src/app/.venv/bin/python ELF",
			"/usr/bin/j -> ~/notes", "/etc/fonts -> ~/.config",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, c.files...).withPath(c.path, c.vars...)
			for _, secret := range secrets {
				m.add(secret + " " + canary)
				// As on a disk that marks every file executable.
				must(t, os.Chmod(filepath.Join(m.root, atHome(secret)), 0o755))
			}
			for _, program := range programs {
				m.add(program + " #!/bin/sh\n" + canary)
			}
			m.view().wantNoCanary()
		})
	}
}

func TestHomeBehindALink(t *testing.T) {
	m := newMachine(t, "/home -> var/home", "/var/home/ada/.cargo/bin/cargo ELF", "/var/home/ada/notes "+canary).withPath("~/.cargo/bin")
	v := m.view()
	v.wantFiles("~/.cargo/bin/cargo", "/var/home/ada/.cargo/bin/cargo", api.DefaultHome+"/.profile")
	v.wantNoCanary()
}

func TestToolsCanWriteBesideThemselves(t *testing.T) {
	v := newMachine(t, "~/.cargo/bin/cargo ELF", "~/.local/bin/x ELF").withPath("~/.cargo/bin:~/.local/bin").view()
	for _, dir := range []string{"~", "~/.cargo", "~/.local", "~/.local/bin"} {
		if attr := v.attrs[atHome(dir)]; attr.UID != api.DefaultUID || !attr.IsDir() {
			t.Errorf("%s is %+v", dir, attr)
		}
	}
}

func TestChoiceOfVersionsComesAlong(t *testing.T) {
	v := newMachine(t, "~/.local/share/mise/shims/x x", "~/.tool-versions ruby 3",
		"~/.config/mise/config.toml [tools]\nnode = '22'\npython = ['3.12', {version = '3.11'}]").withPath("~/.local/share/mise/shims").view()
	if got, want := v.content["/etc/mise/config.toml"], "[tools]\nnode = ['22']\npython = ['3.12', '3.11']\n"; got != want {
		t.Errorf("mise's configuration is %q, want %q", got, want)
	}
	v.wantFiles(api.DefaultHome + "/.tool-versions")
}
