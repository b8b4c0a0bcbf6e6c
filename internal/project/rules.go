package project

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/hostgit"
	"github.com/paddock-sandbox/paddock/internal/ignore"
)

// The parts of .git that stay out unless --include names them.
const (
	gitConfig = ".git/config"
	gitHooks  = ".git/hooks"
	gitStash  = ".git/refs/stash"
)

// rules are the user's --include and --exclude.
type rules struct {
	include, exclude *ignore.Matcher
	// text changes whenever the rules do.
	text string
	// gitParts holds those of gitConfig, gitHooks and gitStash that were asked for.
	gitParts map[string]bool
	// withoutGit says that .git itself is excluded.
	withoutGit bool
	// unused holds the patterns that have matched nothing so far.
	unused []pattern
}

type pattern struct {
	flag, typed string
	matcher     *ignore.Matcher
}

func newRules(folder string, options Options) (*rules, error) {
	r := &rules{gitParts: map[string]bool{}}
	include, err := r.read(folder, "--include", options.Include)
	if err != nil {
		return nil, err
	}
	exclude, err := r.read(folder, "--exclude", options.Exclude)
	if err != nil {
		return nil, err
	}
	r.include, r.exclude = ignore.Patterns(include...), ignore.Patterns(exclude...)
	r.text = strings.Join(include, "\n") + "\x00" + strings.Join(exclude, "\n")
	return r, nil
}

func (r *rules) read(folder, flag string, patterns []string) (lines []string, err error) {
	for _, typed := range patterns {
		line, ok := anchor(folder, typed)
		matcher := ignore.Patterns(line)
		if !ok || matcher == nil {
			return nil, api.Errorf(api.Invalid, "%s %q is not a pattern for files in %s", flag, typed, folder).
				WithHint("Write it as a line of .gitignore: .env, build/, docs/*.pdf.")
		}
		if part := strings.Trim(line, "/"); part == ".git" || strings.HasPrefix(part, ".git/") {
			if err := r.readGitPart(flag, part); err != nil {
				return nil, err
			}
			continue
		}
		lines = append(lines, line)
		if !strings.HasPrefix(line, "!") {
			r.unused = append(r.unused, pattern{flag, typed, matcher})
		}
	}
	return lines, nil
}

// anchor turns a path as a shell completes it into a pattern.
func anchor(folder, typed string) (line string, ok bool) {
	if rel, inside := hostgit.Within(folder, typed); inside && filepath.IsAbs(typed) {
		return "/" + rel, rel != "."
	}
	if rest, found := strings.CutPrefix(typed, "./"); found {
		typed = "/" + rest
	}
	names := strings.Split(typed, "/")
	return typed, !strings.Contains(typed, "\n") && !slices.Contains(names, "..") && !slices.Contains(names, ".")
}

func (r *rules) readGitPart(flag, part string) error {
	parts := []string{gitConfig, gitHooks, gitStash}
	switch {
	case flag == "--exclude" && part == ".git":
		r.withoutGit = true
	case part == ".git":
		for _, part := range parts {
			r.gitParts[part] = true
		}
	case slices.Contains(parts, part):
		r.gitParts[part] = flag == "--include"
	default:
		return api.Errorf(api.Invalid, "%s %s: the sandbox's .git is made anew, not copied file by file", flag, part).
			WithHint("Name all of .git, or one of %s.", strings.Join(parts, ", "))
	}
	return nil
}

// noteSeen strikes the patterns that match a path from the unused ones.
func (r *rules) noteSeen(name string, isDir bool) {
	r.unused = slices.DeleteFunc(r.unused, func(p pattern) bool { return p.matcher.Match(name, isDir) })
}

// withholds reports whether a file would stay out although git tracks it.
func (r *rules) withholds(name string) bool {
	return r.exclude.Ignored(name, false) || isEnvFile(path.Base(name), true) && !r.include.Ignored(name, false)
}

var templateSuffixes = []string{"example", "sample", "template", "tmpl", "tpl", "dist", "defaults", "schema"}

// isEnvFile reports whether a file of this name holds secrets by convention.
// Names like test.env are fixtures as often as not, so they count only if untracked.
func isEnvFile(name string, tracked bool) bool {
	name = strings.ToLower(name)
	if name != ".env" && !strings.HasPrefix(name, ".env.") && (tracked || !strings.HasSuffix(name, ".env")) {
		return false
	}
	return !slices.ContainsFunc(strings.Split(name, "."), func(part string) bool { return slices.Contains(templateSuffixes, part) })
}
