//go:build linux

package hostimage

import "github.com/paddock-sandbox/paddock/internal/paths"

// install describes how a version manager, or a tool that installs itself, lays
// out its files. It is added when PATH, a link or a #! line leads into its parts.
type install struct {
	name string
	// roots are the places where it may be. They may start with ~ or $VARIABLE.
	roots []string
	// marker, for an install that may be anywhere, is a path that only its root has.
	marker string
	// variable moves the root on the host, and is set to the root inside.
	variable string
	// parts are all that is shown of the root. This and secrets are
	// space-separated patterns.
	parts string
	// secrets are credential files, hidden even where the root is shown anyway.
	secrets string
	// programs match links that lead on to other installs.
	programs string
	// pins are variables that choose a version, and are passed on.
	pins []string
	// needs names another install that comes along.
	needs string
	// cloned marks a root that is a git checkout, and so looks like a project.
	cloned bool
	// linkedOnly keeps PATH alone from adding it.
	linkedOnly bool
}

const (
	dataHome   = "$XDG_DATA_HOME"
	condaParts = "bin sbin condabin lib lib64 libexec include share ssl compiler_compat *-linux-gnu etc/profile.d"
)

var installs = []install{
	{
		name: "pyenv", cloned: true, variable: "PYENV_ROOT", roots: []string{"~/.pyenv"}, pins: []string{"PYENV_VERSION"},
		parts:   "bin libexec shims versions version pyenv.d completions plugins",
		secrets: "plugins/*/.git versions/*/pip.conf versions/*/.condarc versions/*/envs/*/pip.conf",
	},
	{
		name: "rbenv", cloned: true, variable: "RBENV_ROOT", roots: []string{"~/.rbenv"}, pins: []string{"RBENV_VERSION"},
		parts: "bin libexec shims versions version rbenv.d plugins", secrets: "plugins/*/.git versions/*/etc/gemrc",
	},
	{
		name: "nvm", cloned: true, variable: "NVM_DIR", roots: []string{"~/.nvm", "~/.config/nvm"},
		parts: "versions alias current nvm.sh nvm-exec", secrets: "versions/*/*/etc/npmrc versions/*/*/lib/node_modules/npm/npmrc",
	},
	{
		name: "cargo", variable: "CARGO_HOME", roots: []string{"~/.cargo"}, needs: "rustup",
		// Crates from other registries and from git may be private.
		parts: "bin registry/*/index.crates.io-*", secrets: "credentials credentials.toml config config.toml",
	},
	{
		name: "rustup", variable: "RUSTUP_HOME", roots: []string{"~/.rustup"}, pins: []string{"RUSTUP_TOOLCHAIN"},
		parts: "toolchains settings.toml update-hashes",
	},
	{
		name: "mise", variable: "MISE_DATA_DIR", roots: []string{dataHome + "/mise"},
		parts: "bin installs shims plugins", programs: "shims/*",
		secrets: "plugins/*/.git installs/node/*/etc/npmrc installs/python/*/pip.conf installs/maven/*/*/conf/settings.xml",
	},
	{
		name: "asdf", cloned: true, variable: "ASDF_DATA_DIR", roots: []string{"~/.asdf"},
		parts:   "bin lib installs shims plugins asdf.sh version.txt defaults",
		secrets: "plugins/*/.git installs/nodejs/*/etc/npmrc installs/python/*/pip.conf installs/maven/*/conf/settings.xml",
	},
	{
		name: "uv python", variable: "UV_PYTHON_INSTALL_DIR", roots: []string{dataHome + "/uv/python"},
		parts: "cpython-* pypy-* graalpy-*", secrets: "*/pip.conf",
	},
	{
		name: "uv tools", variable: "UV_TOOL_DIR", roots: []string{dataHome + "/uv/tools"},
		parts: "*/bin */lib */lib64 */share */pyvenv.cfg", programs: "*/bin/python",
	},
	{
		name: "pipx", variable: "PIPX_HOME", roots: []string{dataHome + "/pipx", "~/.local/pipx", "/opt/pipx"},
		parts:    "shared venvs/*/bin venvs/*/lib venvs/*/lib64 venvs/*/share venvs/*/pyvenv.cfg",
		secrets:  "shared/pip.conf",
		programs: "venvs/*/bin/python",
	},
	{
		name: "volta", variable: "VOLTA_HOME", roots: []string{"~/.volta"},
		parts: "bin tools/image tools/user tools/shared layout.v*", secrets: "tools/image/node/*/etc/npmrc",
	},
	{
		name: "fnm", variable: "FNM_DIR", roots: []string{dataHome + "/fnm", "~/.fnm"},
		parts: "fnm node-versions aliases", secrets: "node-versions/*/installation/etc/npmrc",
	},
	{name: "bun", variable: "BUN_INSTALL", roots: []string{"~/.bun"}, parts: "bin install/global/node_modules"},
	{name: "pnpm", variable: "PNPM_HOME", roots: []string{dataHome + "/pnpm"}, parts: "global/*/node_modules global/*/.pnpm nodejs .tools"},
	{
		name: "npm", variable: "NPM_CONFIG_PREFIX", roots: []string{"~/.npm-global", "~/.npm-packages", "~/.local"},
		parts: "lib/node_modules", secrets: "lib/node_modules/npm/npmrc",
	},
	{name: "yarn", roots: []string{"~/.config/yarn/global"}, parts: "node_modules"},
	{
		name: "sdkman", variable: "SDKMAN_DIR", roots: []string{"~/.sdkman"},
		parts: "candidates", secrets: "candidates/maven/*/conf/settings.xml candidates/gradle/*/init.d candidates/gradle/*/gradle.properties",
	},
	{
		name: "homebrew", cloned: true, variable: "HOMEBREW_PREFIX", roots: []string{"/home/linuxbrew/.linuxbrew", "~/.linuxbrew"},
		parts: "bin sbin lib libexec include share opt Cellar etc/ca-certificates etc/openssl*/cert.pem etc/openssl*/openssl.cnf etc/ld.so.* etc/fonts",
	},
	{name: "pip --user", variable: "PYTHONUSERBASE", roots: []string{"~/.local"}, parts: "lib/python*/site-packages"},
	{name: "claude", roots: []string{dataHome + "/claude", "~/.claude/local"}, parts: "versions claude node_modules"},
	{name: "cursor", roots: []string{dataHome + "/cursor-agent"}, parts: "versions"},
	{name: "nix", roots: []string{"/nix", "/gnu"}, parts: "store"},

	{name: "conda", marker: "conda-meta/history", parts: condaParts, secrets: ".condarc condarc conda-meta/state"},
	{name: "go", marker: "pkg/tool", parts: "bin pkg src lib api misc go.env VERSION"},
	{name: "jdk", marker: "lib/jvm.cfg", parts: "bin lib conf include jmods release", secrets: "conf/management/jmxremote.password"},
	{name: "node", marker: "include/node/node.h", parts: "bin lib include share", secrets: "lib/node_modules/npm/npmrc"},
	// One that PATH leads to is a project's, which comes with the workspace.
	{name: "venv", marker: "pyvenv.cfg", parts: "bin lib lib64 pyvenv.cfg", programs: "bin/python", linkedOnly: true},
}

// programDirs are folders of unrelated programs. Only the programs are shown.
var programDirs = []string{
	"~/bin", "~/.local/bin", "~/.*/bin", "~/go/bin", "$GOPATH/bin", "$GOBIN", "$NPM_CONFIG_PREFIX/bin",
	"$PNPM_HOME", dataHome + "/pnpm", "/opt/bin",
}

// privateInHome are never shown, whatever leads there.
var privateInHome = append([]string{".config/paddock", ".local/share/paddock"}, paths.KeyFolders...)

// projectMarkers are files by which a folder counts as someone's project.
var projectMarkers = []string{
	".git", ".hg", ".jj", ".env", ".envrc", "paddock.toml", "go.mod", "package.json", "pyproject.toml", "Cargo.toml",
}
