//go:build linux

package hostimage

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/pelletier/go-toml/v2"

	"github.com/paddock-sandbox/paddock/api"
)

const maxSettingsFile = 256 << 10

// addSettings adds what tools need that lies outside their installs.
func (p *plan) addSettings() {
	if p.tools.Path == "" {
		return
	}
	p.addGoModules()
	p.addToolHome("JAVA_HOME")
	p.addToolHome("GOROOT")
	if slices.Contains(p.path, p.expand("~/.local/bin")) && len(p.host.glob(p.home, ".local/lib/python*")) > 0 {
		p.addNamed("pip --user")
	}
	if p.onPath("uv") {
		p.addNamed("uv python")
	}
	if p.env["MISE_DATA_DIR"] != "" {
		p.addMiseVersions()
	}
	if p.env["MISE_DATA_DIR"] != "" || p.env["ASDF_DATA_DIR"] != "" {
		if versions := p.readSettings("~/.tool-versions"); versions != nil {
			p.addFile(api.DefaultHome+"/.tool-versions", 0o644, api.DefaultUID, string(versions))
		}
	}
}

// onPath reports whether the sandbox's PATH finds the program.
func (p *plan) onPath(name string) bool {
	return slices.ContainsFunc(p.path, func(dir string) bool {
		real := p.host.resolve(filepath.Join(dir, name)).real
		return p.host.isFile(real) && p.shown(real)
	})
}

func (p *plan) readSettings(path string) []byte {
	if path = p.expand(path); path == "" {
		return nil
	}
	real := p.host.resolve(path).real
	if !p.mayShow(real) {
		return nil
	}
	return p.host.head(real, maxSettingsFile)
}

// configPath is a path below the caller's XDG configuration folder.
func (p *plan) configPath(name string) string {
	return cmp.Or(p.expand("$XDG_CONFIG_HOME/"+name), "~/.config/"+name)
}

// addToolHome passes on a variable that names a toolchain, if the sandbox has that.
func (p *plan) addToolHome(variable string) {
	bin := p.expand("$" + variable + "/bin")
	if bin == "" {
		return
	}
	r := p.host.resolve(bin)
	if !p.host.isDir(r.real) || !p.mayShow(r.real) {
		return
	}
	p.claimKnown(r.real, false)
	if p.shown(r.real) {
		p.addLinks(r)
		p.pass(variable)
	}
}

// addMiseVersions copies the choice of versions alone: the rest of mise's
// configuration often holds tokens.
func (p *plan) addMiseVersions() {
	var config struct {
		Tools map[string]any `toml:"tools"`
	}
	if toml.Unmarshal(p.readSettings(p.configPath("mise/config.toml")), &config) != nil || len(config.Tools) == 0 {
		return
	}
	for name, choice := range config.Tools {
		config.Tools[name] = versionsOf(choice)
	}
	if content, err := toml.Marshal(config); err == nil {
		p.addFile("/etc/mise/config.toml", 0o644, 0, string(content))
	}
}

// versionsOf drops the options from a choice, which is a version, a table with one, or a list of those.
func versionsOf(choice any) []string {
	var versions []string
	switch choice := choice.(type) {
	case string:
		versions = []string{choice}
	case map[string]any:
		versions = versionsOf(choice["version"])
	case []any:
		for _, item := range choice {
			versions = append(versions, versionsOf(item)...)
		}
	}
	return versions
}
