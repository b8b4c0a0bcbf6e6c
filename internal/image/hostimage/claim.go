//go:build linux

package hostimage

import (
	"path/filepath"
	"slices"
	"strings"
)

// markerDepth is how far above a program the root of its install may be.
const markerDepth = 3

// claimRoute adds the installs that a route passes through or ends in.
func (p *plan) claimRoute(r route, linked bool) {
	for _, l := range r.links {
		p.claimKnown(l.path, linked)
	}
	if !p.claimKnown(r.real, linked) {
		p.claimOptional(r.real)
	}
}

// claimKnown adds the install from the table that path is part of, if any.
func (p *plan) claimKnown(path string, linked bool) bool {
	for _, in := range installs {
		if in.linkedOnly && !linked {
			continue
		}
		for _, root := range p.rootsOf(in, path) {
			if p.isPart(in, root, path) {
				p.addInstall(in, root)
				return true
			}
		}
	}
	return false
}

// rootsOf returns the places where in may be: for one with a marker, those above path.
func (p *plan) rootsOf(in install, path string) []string {
	if in.marker != "" {
		above := slices.Collect(ancestors(path))
		return slices.DeleteFunc(above[:min(len(above), markerDepth)], func(dir string) bool {
			return within(dir, "/usr") || !p.host.exists(filepath.Join(dir, in.marker)) ||
				p.isProject(dir) || p.inProject(dir) || p.holdsPrivate(dir)
		})
	}
	var roots []string
	// A sandbox may have written a project's files, so those lead nowhere.
	if moved := p.expand("$" + in.variable); moved != "" && !p.inProject(moved) && (in.cloned || !p.isProject(moved)) {
		roots = append(roots, moved)
	}
	for _, root := range in.roots {
		if root = p.expand(root); root != "" {
			roots = append(roots, root)
		}
	}
	return roots
}

// holdsPrivate reports whether dir is a folder of many uses, such as ~/.local.
func (p *plan) holdsPrivate(dir string) bool {
	return slices.ContainsFunc(p.private, func(private string) bool { return within(private, dir) })
}

func (p *plan) isPart(in install, root, path string) bool {
	real := p.host.resolve(root).real
	if !within(path, real) || !p.mayShow(real) {
		return false
	}
	names := strings.Split(strings.TrimPrefix(path, real+"/"), "/")
	for part := range strings.FieldsSeq(in.parts) {
		depth := min(strings.Count(part, "/")+1, len(names))
		if ok, _ := filepath.Match(part, strings.Join(names[:depth], "/")); ok {
			return true
		}
	}
	// fnm and others put their program, and so PATH, at the root itself.
	return path == real && in.variable != ""
}

func (p *plan) addInstall(in install, root string) {
	r := p.host.resolve(root)
	key := in.name + ":" + r.real
	if p.claimed[key] || !p.host.isDir(r.real) || !p.mayShow(r.real) {
		return
	}
	p.claimed[key] = true
	p.addUserDir(r)
	p.addParts(r.real, in.parts)
	p.hide(r.real, strings.Fields(in.secrets)...)
	if in.variable != "" {
		p.env[in.variable] = root
	}
	p.pass(in.pins...)
	for pattern := range strings.FieldsSeq(in.programs) {
		for _, path := range p.host.glob(r.real, pattern) {
			p.addProgram(path)
		}
	}
	p.addNamed(in.needs)
}

// addNamed adds an install from the first of its places that exists.
func (p *plan) addNamed(name string) {
	i := slices.IndexFunc(installs, func(in install) bool { return in.name == name })
	if i < 0 {
		return
	}
	for _, root := range p.rootsOf(installs[i], "") {
		if p.host.isDir(p.host.resolve(root).real) {
			p.addInstall(installs[i], root)
			return
		}
	}
}

// addParts shows parts of root. One that is a link must stay inside root, or
// lead to a folder of the same name, as when it was moved to another disk.
func (p *plan) addParts(root, parts string) {
	for pattern := range strings.FieldsSeq(parts) {
		for _, path := range p.host.glob(root, pattern) {
			r := p.host.resolve(path)
			inside := within(r.real, root) && r.real != root
			moved := filepath.Base(r.real) == filepath.Base(path) && !p.inProject(r.real) && !p.holdsPrivate(r.real)
			if p.mayShow(r.real) && (inside || moved) {
				p.bind(r, true)
			}
		}
	}
}

// claimOptional shows a package under /opt, as far as everyone may read it.
func (p *plan) claimOptional(path string) {
	opt := p.host.resolve("/opt").real
	root := path
	if !p.host.isDir(root) {
		root = filepath.Dir(root)
	}
	if name := filepath.Base(root); name == "bin" || name == "sbin" {
		root = filepath.Dir(root)
	}
	if root == opt || !within(root, opt) || within(root, p.home) || !p.mayShow(root) || p.isProject(root) || p.inProject(root) {
		return
	}
	p.bind(route{real: root}, false)
	p.hide(root, prefixSecrets...)
}

// pass hands the caller's variables on.
func (p *plan) pass(names ...string) {
	for _, name := range names {
		if value := p.tools.Vars[name]; value != "" && !strings.Contains(value, "\x00") {
			p.env[name] = value
		}
	}
}
