package ignore

import (
	"slices"
	"strings"
)

// anyFolders is the part of a pattern that matches any number of names.
const anyFolders = "**"

// rule is one line of an ignore file.
type rule struct {
	parts    []string // the pattern, split at slashes
	anchored bool     // it matches a path rather than a name at any depth
	negated  bool
	dirOnly  bool
	literal  bool // it is a name with no wildcard
}

func parse(content string) []rule {
	var rules []rule
	for line := range strings.SplitSeq(strings.TrimPrefix(content, "\ufeff"), "\n") {
		line = trimSpaces(strings.TrimSuffix(line, "\r"))
		if strings.HasPrefix(line, "#") {
			continue
		}
		var r rule
		line, r.negated = strings.CutPrefix(line, "!")
		line, r.dirOnly = strings.CutSuffix(line, "/")
		if line == "" {
			continue
		}
		r.anchored = strings.Contains(line, "/")
		r.literal = !r.anchored && !strings.ContainsAny(line, `*?[\`)
		r.parts = split(strings.TrimPrefix(line, "/"))
		rules = append(rules, r)
	}
	return rules
}

// trimSpaces drops the spaces at a line's end, unless a backslash keeps one.
func trimSpaces(line string) string {
	trimmed := strings.TrimRight(line, " ")
	backslashes := len(trimmed) - len(strings.TrimRight(trimmed, `\`))
	if backslashes%2 == 1 && len(trimmed) < len(line) {
		return line[:len(trimmed)+1]
	}
	return trimmed
}

func split(pattern string) []string {
	parts := strings.Split(pattern, "/")
	for i, part := range parts {
		if len(part) > 2 && strings.Trim(part, "*") == "" {
			parts[i] = anyFolders
		}
	}
	// A closing ** matches what is inside a folder, but not the folder.
	if len(parts) > 1 && parts[len(parts)-1] == anyFolders {
		parts = append(parts, "*")
	}
	return slices.CompactFunc(parts, func(a, b string) bool { return a == anyFolders && b == anyFolders })
}

func (r *rule) matches(path, name string, isDir bool) bool {
	switch {
	case r.dirOnly && !isDir:
		return false
	case r.literal:
		return name == r.parts[0]
	case r.anchored:
		return matchPath(r.parts, path)
	default:
		return matchName(r.parts[0], name)
	}
}

// matchPath goes back only to the latest **, so no pattern takes exponential time.
func matchPath(parts []string, path string) bool {
	var retryParts []string
	retryPath, canRetry := "", false
	for path != "" {
		name, rest, _ := strings.Cut(path, "/")
		switch {
		case len(parts) > 0 && parts[0] == anyFolders:
			parts = parts[1:]
			retryParts, retryPath, canRetry = parts, rest, true
		case len(parts) > 0 && matchName(parts[0], name):
			parts, path = parts[1:], rest
		case canRetry:
			parts, path = retryParts, retryPath
			_, retryPath, _ = strings.Cut(retryPath, "/")
		default:
			return false
		}
	}
	return len(parts) == 0
}

// remainders returns what may be left of the pattern once it has matched dir,
// which is empty or ends in a slash.
func (r *rule) remainders(dir string) [][]string {
	var rests [][]string
	// Each name of dir takes one part, which a ** may follow.
	for i := range min(len(r.parts), 2*strings.Count(dir, "/")+2) {
		// A ** may match the end of dir and go on matching below it.
		if matchPath(r.parts[:i], dir) || r.parts[i] == anyFolders && matchPath(append(r.parts[:i+1:i+1], "*"), dir) {
			rests = append(rests, r.parts[i:])
		}
	}
	return rests
}

func (r *rule) appendLine(out []byte, pattern string) []byte {
	if r.negated {
		out = append(out, '!')
	}
	out = append(out, pattern...)
	if r.dirOnly {
		out = append(out, '/')
	}
	return append(out, '\n')
}
