// Package ignore matches paths against gitignore rules, as git does. Paths are
// relative to one root, with forward slashes.
package ignore

import "strings"

// MaxFileBytes is the most that a caller should read of one ignore file.
const MaxFileBytes = 1 << 20

// Matcher is a stack of ignore files. It is immutable, and nil ignores nothing.
type Matcher struct {
	outer *Matcher
	dir   string // empty, or ends in a slash
	rules []rule
}

// With returns m overridden by the ignore file of the folder dir ("" for the root).
func (m *Matcher) With(dir string, content []byte) *Matcher {
	rules := parse(string(content))
	if len(rules) == 0 {
		return m
	}
	if dir == "." {
		dir = ""
	}
	if dir != "" {
		dir += "/"
	}
	return &Matcher{outer: m, dir: dir, rules: rules}
}

// Patterns returns a matcher of the given lines, as if they were the root's ignore file.
func Patterns(lines ...string) *Matcher {
	return (*Matcher)(nil).With("", []byte(strings.Join(lines, "\n")))
}

// Match reports whether the rules ignore path itself. It suits a walk, which
// knows already whether a folder above is ignored.
func (m *Matcher) Match(path string, isDir bool) bool {
	name := path[strings.LastIndexByte(path, '/')+1:]
	for ; m != nil; m = m.outer {
		below, ok := strings.CutPrefix(path, m.dir)
		if !ok {
			continue
		}
		for i := len(m.rules) - 1; i >= 0; i-- {
			if r := &m.rules[i]; r.matches(below, name, isDir) {
				return !r.negated
			}
		}
	}
	return false
}

// Ignored reports whether the rules ignore path or a folder above it.
func (m *Matcher) Ignored(path string, isDir bool) bool {
	if m == nil {
		return false
	}
	for i := range len(path) {
		if path[i] == '/' && m.Match(path[:i], true) {
			return true
		}
	}
	return m.Match(path, isDir)
}

// NamesBelow reports whether a rule with a slash in it could match below dir.
func (m *Matcher) NamesBelow(dir string) bool {
	for ; m != nil; m = m.outer {
		below, ok := strings.CutPrefix(dir+"/", m.dir)
		for i := 0; ok && i < len(m.rules); i++ {
			if r := m.rules[i]; r.anchored && !r.negated && len(r.remainders(below)) > 0 {
				return true
			}
		}
	}
	return false
}

// Rebase rewrites an ignore file so that it means the same in its subfolder sub.
func Rebase(content []byte, sub string) []byte {
	var out []byte
	for _, r := range parse(string(content)) {
		if !r.anchored {
			out = r.appendLine(out, r.parts[0])
			continue
		}
		for _, rest := range r.remainders(sub + "/") {
			out = r.appendLine(out, "/"+strings.Join(rest, "/"))
		}
	}
	return out
}
