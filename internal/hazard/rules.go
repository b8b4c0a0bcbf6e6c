package hazard

// rule names files that act on the host without being asked to.
type rule struct {
	warning string
	// patterns are in gitignore's syntax, in lower case. One that matches a
	// folder matches all in it.
	patterns []string
	// jsonKeys, if set, narrows the rule to changes in these top-level keys.
	jsonKeys []string
}

var rules = []rule{
	{
		warning: "a shell or version manager loads it when you enter the folder",
		patterns: []string{
			".envrc", ".envrc.*", ".direnv", ".autoenv*", ".rvmrc", "mise.toml", "mise.*.toml", ".mise.toml", ".mise.*.toml", ".mise",
			"**/.config/mise*", ".rtx.toml", "flake.nix", "shell.nix", "devenv.nix", "devbox.json", "rust-toolchain", "rust-toolchain.toml",
			".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile",
		},
	},
	{
		warning: "an editor or debugger can run commands from it",
		patterns: []string{
			".vscode", "*.code-workspace", ".idea", ".run", ".zed", ".fleet", ".helix", ".devcontainer", ".devcontainer.json", "*.sublime-project",
			".exrc", ".vimrc", ".lvimrc", ".nvimrc", ".nvim.lua", ".lazy.lua", ".dir-locals.el", ".gdbinit", ".lldbinit", ".rprofile",
		},
	},
	{
		warning: "CI runs it, with its secrets, once it is pushed",
		patterns: []string{
			"**/.github/workflows", "**/.github/actions", "/.github", "!/.github/", ".gitlab-ci.yml", "**/.gitlab/ci", ".circleci", ".buildkite", ".ci", ".travis.yml",
			".drone.yml", ".woodpecker*", ".forgejo", ".gitea", "jenkinsfile", "azure-pipelines.y*ml", "bitbucket-pipelines.yml", "cloudbuild.y*ml",
		},
	},
	{
		warning:  "its scripts changed, and the package manager runs some of them on install",
		patterns: []string{"package.json", "composer.json"},
		jsonKeys: []string{"scripts"},
	},
	{
		warning: "a package manager or build tool runs or obeys it on install",
		patterns: []string{
			"setup.py", "*.pth", "sitecustomize.py", "usercustomize.py", "pip.conf", "build.rs", "**/.cargo/config", "**/.cargo/config.toml",
			"binding.gyp", ".npmrc", ".yarnrc", ".yarnrc.yml", "**/.yarn/plugins", "**/.yarn/releases", ".pnpmfile.*", "bunfig.toml",
			"gemfile", "*.gemspec", "extconf.rb", "podfile", "gradlew", "gradlew.bat", "**/gradle/wrapper", "mvnw", "mvnw.cmd", ".mvn",
		},
	},
	{
		warning: "git runs it as a hook",
		patterns: []string{
			".husky", ".huskyrc*", ".githooks", "githooks", ".git-hooks", "git-hooks", ".hooks", ".pre-commit-config.y*ml",
			"lefthook*.y*ml", ".lefthook*", ".overcommit.yml", ".lintstagedrc*", ".simple-git-hooks.*",
		},
	},
	{
		warning:  "its git hooks changed",
		patterns: []string{"package.json"},
		jsonKeys: []string{"husky", "lint-staged", "simple-git-hooks"},
	},
	{
		warning:  "it tells git which programs to run, what to fetch or what to hide",
		patterns: []string{".gitattributes", ".gitmodules", ".gitconfig", ".lfsconfig"},
	},
	{
		warning: "an AI agent takes settings, commands or instructions from it",
		patterns: []string{
			".claude", "claude.md", "claude.local.md", ".mcp.json", "agents.md", ".agents", ".codex", ".cursor", ".cursorrules", ".gemini", "gemini.md",
			".aider*", ".continue", ".windsurf", ".windsurfrules", ".clinerules", ".roo", ".opencode", "opencode.json*", "copilot-instructions.md",
		},
	},
	{
		warning:  "it sets what later sandboxes may do",
		patterns: []string{"paddock.toml"},
	},
}
