//go:build linux

package hostimage

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// addTools adds what the caller's PATH leads to.
func (p *plan) addTools() {
	for _, entry := range filepath.SplitList(p.tools.Path) {
		if entry = filepath.Clean(entry); filepath.IsAbs(entry) && !slices.Contains(p.path, entry) && p.addPathEntry(entry) {
			p.path = append(p.path, entry)
		}
	}
	var scanned []string
	for _, dir := range slices.Concat(p.path, standardPath, []string{"/etc/alternatives"}) {
		if real := p.host.resolve(dir).real; p.shown(real) && !slices.Contains(scanned, real) {
			scanned = append(scanned, real)
			p.followOutwardLinks(real)
		}
	}
	p.addSettings()
}

// addPathEntry reports whether the sandbox has the folder.
func (p *plan) addPathEntry(entry string) bool {
	r := p.host.resolve(entry)
	if !p.mayShow(r.real) {
		return false
	}
	if p.host.isDir(r.real) {
		p.claimRoute(r, false)
	}
	switch {
	case p.shown(r.real):
		p.addLinks(r)
	case p.isProgramDir(entry, r.real):
		p.addUserDir(r)
		for _, file := range p.host.list(r.real) {
			p.addProgram(filepath.Join(r.real, file.Name()))
		}
	default:
		return false
	}
	return true
}

func (p *plan) isProgramDir(entry, real string) bool {
	if filepath.Base(entry) != filepath.Base(real) {
		return false // It is a link to some other kind of folder.
	}
	for _, pattern := range programDirs {
		dir := p.expand(pattern)
		if dir == entry || dir != "" && !strings.Contains(dir, "*") && p.host.resolve(dir).real == real {
			return !p.inProject(entry)
		}
		if ok, _ := filepath.Match(dir, entry); ok {
			return !p.inProject(real)
		}
	}
	return false
}

// followOutwardLinks follows the links in a folder that is shown whole, such as
// /usr/local/bin. The folder's own stamp stands for them, since they are many.
func (p *plan) followOutwardLinks(dir string) {
	for _, entry := range p.host.list(dir) {
		if entry.Type()&fs.ModeSymlink == 0 {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		target, err := os.Readlink(p.host.hostPath(path))
		if err != nil {
			continue
		}
		target = absolute(dir, target)
		if !p.shown(target) && !slices.Contains(standardPath, filepath.Dir(target)) && !within(target, "/lib") {
			p.addProgram(path)
		}
	}
}

// addProgram shows the program at path, with the install that it is part of and
// its interpreter. It reports whether path is a program that may be shown.
func (p *plan) addProgram(path string) bool {
	if shown, ok := p.followed[path]; ok {
		return shown
	}
	p.followed[path] = false
	r := p.host.resolve(path)
	if !p.mayShow(r.real) || p.host.mode(r.real)&0o111 == 0 {
		return false
	}
	head := p.host.head(r.real, 512)
	if !bytes.HasPrefix(head, []byte("\x7fELF")) && !bytes.HasPrefix(head, []byte("#!")) {
		return false
	}
	p.followed[path] = true
	p.claimRoute(r, true)
	p.bind(r, within(r.real, p.home))
	if interpreter := interpreterOf(head); interpreter != "" {
		p.addProgram(interpreter)
	}
	return true
}

// interpreterOf returns the absolute path in a script's #! line, or in the line
// after it, where pip and uv put one that is too long.
func interpreterOf(head []byte) string {
	script, ok := strings.CutPrefix(string(head), "#!")
	if !ok {
		return ""
	}
	line, rest, _ := strings.Cut(script, "\n")
	if long, ok := strings.CutPrefix(rest, "'''exec' "); ok {
		line = long
	}
	line = strings.TrimSpace(line)
	end := " \t"
	if line != "" && strings.Contains(`'"`, line[:1]) {
		line, end = line[1:], line[:1]
	}
	if i := strings.IndexAny(line, end); i >= 0 {
		line = line[:i]
	}
	if !filepath.IsAbs(line) {
		return ""
	}
	return line
}

// expand turns a table's path into an absolute one, or "" if what it starts with is unset.
func (p *plan) expand(path string) string {
	first, rest, _ := strings.Cut(path, "/")
	switch {
	case first == "":
		return path
	case first == "~" && p.home != "":
		first = p.tools.Home
	case first == dataHome && p.tools.Vars[first[1:]] == "":
		return p.expand("~/.local/share/" + rest)
	default:
		first, _, _ = strings.Cut(p.tools.Vars[first[1:]], ":")
	}
	if !filepath.IsAbs(first) {
		return ""
	}
	return filepath.Join(first, rest)
}

// mayShow is the last word on every real path that is shown.
func (p *plan) mayShow(real string) bool {
	if real == "" || real == "/" || within(p.home, real) || madeUpDirs[real] != (dirSpec{}) {
		return false
	}
	return !slices.ContainsFunc(p.private, func(dir string) bool { return within(real, dir) }) &&
		!slices.ContainsFunc(guestOwnDirs, func(dir string) bool { return within(real, dir) })
}

func (p *plan) isProject(dir string) bool {
	return slices.ContainsFunc(projectMarkers, func(name string) bool { return p.host.exists(filepath.Join(dir, name)) })
}

// inProject reports whether a folder above path is a project. A home that is a
// repository of dotfiles is not one.
func (p *plan) inProject(path string) bool {
	for dir := range ancestors(path) {
		real := p.host.resolve(dir).real
		if within(p.home, real) || madeUpDirs[dir] != (dirSpec{}) {
			return false
		}
		if p.isProject(real) {
			return true
		}
	}
	return false
}
