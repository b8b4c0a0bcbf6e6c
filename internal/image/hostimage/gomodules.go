//go:build linux

package hostimage

import (
	"cmp"
	"path/filepath"
	"strings"
	"unicode"
)

// addGoModules shows the module cache, so that a project builds with no
// network. Modules that the caller has marked private stay out, and so do the
// clones that go fetched from, which hold whole histories and their URLs.
func (p *plan) addGoModules() {
	if !p.onPath("go") {
		return
	}
	setting := p.goSettings()
	gopath, _, _ := strings.Cut(cmp.Or(setting("GOPATH"), p.expand("~/go")), ":")
	cache := cmp.Or(setting("GOMODCACHE"), filepath.Join(gopath, "pkg/mod"))
	if toolchain := setting("GOTOOLCHAIN"); toolchain != "" && !strings.Contains(toolchain, "\x00") {
		p.env["GOTOOLCHAIN"] = toolchain
	}
	if r := p.host.resolve(gopath); filepath.IsAbs(gopath) && p.mayShow(r.real) && p.host.isDir(r.real) && !p.shown(r.real) {
		p.addUserDir(r)
		p.addParts(r.real, "pkg/sumdb") // A downloaded toolchain is checked against it at every start.
		p.env["GOPATH"] = gopath
	}
	r := p.host.resolve(cache)
	if !filepath.IsAbs(cache) || !p.mayShow(r.real) || !p.host.isDir(filepath.Join(r.real, "cache/download")) {
		return
	}
	p.bind(r, true)
	p.env["GOMODCACHE"] = cache
	p.hide(r.real, "cache/vcs")
	for _, name := range []string{"GOPRIVATE", "GONOPROXY", "GONOSUMDB"} {
		for pattern := range strings.SplitSeq(setting(name), ",") {
			if pattern = escapeModulePath(strings.Trim(pattern, "/ ")); filepath.IsLocal(pattern) && pattern != "none" {
				p.hideModules(r.real, pattern)
			}
		}
	}
}

func (p *plan) hideModules(cache, pattern string) {
	for _, place := range []string{pattern, pattern + "@*", "cache/download/" + pattern} {
		for _, path := range p.host.glob(cache, place) {
			if path != filepath.Join(cache, "cache") {
				p.hidden = append(p.hidden, path)
			}
		}
	}
}

// goSettings looks settings up as go does: in the environment, then in the file of `go env -w`.
func (p *plan) goSettings() func(name string) string {
	saved := map[string]string{}
	for line := range strings.Lines(string(p.readSettings(p.configPath("go/env")))) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		saved[name] = value
	}
	return func(name string) string { return cmp.Or(p.tools.Vars[name], saved[name]) }
}

// escapeModulePath spells capitals as the cache does.
func escapeModulePath(path string) string {
	var escaped strings.Builder
	for _, r := range path {
		if unicode.IsUpper(r) {
			escaped.WriteByte('!')
		}
		escaped.WriteRune(unicode.ToLower(r))
	}
	return escaped.String()
}
