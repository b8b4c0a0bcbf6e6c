//go:build linux

package hostimage

import (
	"iter"
	"maps"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image"
)

// plan collects an image. Every host file appears at its own real path, with
// the links that lead to it, so that paths built into programs still work.
type plan struct {
	host    *survey
	tools   api.HostTools
	home    string   // the caller's real home; empty if unknown
	private []string // real paths that nothing may show

	binds  map[string]bool // whether each is the default user's
	nodes  map[string]node
	hidden []string
	env    map[string]string
	path   []string

	claimed  map[string]bool // installs already added, by name and root
	followed map[string]bool // programs already looked at, and whether each is shown
}

func newPlan(host *survey, private []string, tools *api.HostTools) *plan {
	p := &plan{
		host: host, binds: map[string]bool{}, nodes: map[string]node{}, env: map[string]string{},
		claimed: map[string]bool{}, followed: map[string]bool{},
	}
	if tools != nil {
		p.tools = *tools
	}
	if home := host.resolve(p.tools.Home).real; filepath.IsAbs(p.tools.Home) && !isSystemDir(home) {
		p.home = home
		for _, name := range privateInHome {
			private = append(slices.Clip(private), filepath.Join(p.home, name))
		}
	}
	for _, path := range private {
		p.private = append(p.private, host.resolve(path).real)
	}
	return p
}

// isSystemDir reports whether dir is no home at all, as service accounts have.
func isSystemDir(dir string) bool {
	return dir == "" || dir == "/" || slices.Contains(systemPaths, dir) || slices.Contains(standardPath, dir)
}

// ancestors yields the folders above path, nearest first, without the root.
func ancestors(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for dir := filepath.Dir(path); len(dir) > 1 && yield(dir); {
			dir = filepath.Dir(dir)
		}
	}
}

// outermostBind returns the bind that shows path, or "".
func (p *plan) outermostBind(path string) string {
	var found string
	if _, ok := p.binds[path]; ok {
		found = path
	}
	for dir := range ancestors(path) {
		if _, ok := p.binds[dir]; ok {
			found = dir
		}
	}
	return found
}

func (p *plan) shown(path string) bool { return p.outermostBind(path) != "" }

// bind shows what r leads to.
func (p *plan) bind(r route, userOwned bool) {
	if !p.host.isDir(r.real) && !p.host.isFile(r.real) {
		return
	}
	if !p.shown(r.real) {
		p.binds[r.real] = userOwned
	}
	p.addLinks(r)
}

func (p *plan) addLinks(r route) {
	for _, l := range r.links {
		p.nodes[l.path] = node{Mode: unix.S_IFLNK | 0o777, Content: l.target}
	}
}

// addUserDir gives the default user a folder to write in, unless the host's shows there.
func (p *plan) addUserDir(r route) {
	p.addLinks(r)
	if !p.shown(r.real) {
		p.nodes[r.real] = node{Mode: unix.S_IFDIR | 0o755, Owner: api.DefaultUID}
	}
}

func (p *plan) addFile(path string, perm, owner uint32, content string) {
	p.nodes[path] = node{Mode: unix.S_IFREG | perm, Owner: owner, Content: content}
}

// hide keeps what matches the patterns below dir out of sight, even if it is
// made only later.
func (p *plan) hide(dir string, patterns ...string) {
	for _, pattern := range patterns {
		for _, path := range p.host.glob(dir, pattern) {
			p.hidden = append(p.hidden, p.host.resolve(path).real)
		}
	}
}

func (p *plan) finalBinds() []image.Bind {
	var binds []image.Bind
	for _, path := range slices.Sorted(maps.Keys(p.binds)) {
		if p.outermostBind(path) == path {
			binds = append(binds, image.Bind{Source: p.host.hostPath(path), Target: path, UserOwned: p.binds[path]})
		}
	}
	return binds
}

// finalNodes returns the layer's content: the planned nodes, whiteouts, and the
// folders above those and above the binds.
func (p *plan) finalNodes() map[string]node {
	nodes := maps.Clone(p.nodes)
	maps.DeleteFunc(nodes, func(path string, _ node) bool { return p.shown(path) })
	for _, path := range slices.Concat(p.hidden, p.private, []string{p.home}) {
		if place := p.whiteoutPlace(path); place != "" {
			nodes[place] = node{Mode: unix.S_IFCHR}
		}
	}
	for _, path := range slices.Concat(slices.Collect(maps.Keys(nodes)), slices.Collect(maps.Keys(p.binds))) {
		for dir := range ancestors(path) {
			if _, ok := nodes[dir]; !ok {
				nodes[dir] = p.parentNode(dir)
			}
		}
	}
	maps.DeleteFunc(nodes, func(path string, _ node) bool {
		for dir := range ancestors(path) {
			if parent, ok := nodes[dir]; !ok || parent.Mode&unix.S_IFMT != unix.S_IFDIR {
				return true
			}
		}
		return false
	})
	return nodes
}

// whiteoutPlace returns where a whiteout hides path, or "" if none is needed.
// That is higher up if a folder on the way is missing or is left out anyway,
// since a folder in the layer would make it appear.
func (p *plan) whiteoutPlace(path string) string {
	bind := p.outermostBind(path)
	if bind == "" {
		return ""
	}
	place := path
	for dir := range ancestors(path) {
		if !within(dir, bind) {
			break
		}
		if p.host.isFile(dir) {
			return ""
		}
		if !p.host.isDir(dir) || !p.binds[bind] && p.host.mode(dir)&0o005 != 0o005 {
			place = dir
		}
	}
	return place
}

// parentNode describes a folder that is in the layer only for what it holds.
func (p *plan) parentNode(dir string) node {
	n := node{Mode: unix.S_IFDIR | 0o755}
	bind := p.outermostBind(dir)
	if bind != "" && p.host.isDir(dir) {
		n.Mode = p.host.mode(dir)
	}
	if p.binds[bind] || bind == "" && (within(dir, p.home) || within(dir, api.DefaultHome)) {
		n.Owner = api.DefaultUID
	}
	return n
}
