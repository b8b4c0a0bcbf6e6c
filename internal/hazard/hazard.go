// Package hazard points out changes that could act on the host once they are
// applied. It is advice: any code that a person goes on to run can do the same.
package hazard

import (
	"encoding/json"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/content"
	"github.com/paddock-sandbox/paddock/internal/dotgit"
	"github.com/paddock-sandbox/paddock/internal/ignore"
)

var matchers = sync.OnceValue(func() (all []*ignore.Matcher) {
	for _, r := range rules {
		all = append(all, ignore.Patterns(r.patterns...))
	}
	return all
})

// Checker judges the changes of one review.
type Checker struct {
	store  content.Store
	exists func(path string) bool
	// folders remembers the rules that match each folder, and whether it is in a repository.
	folders map[string]folderFacts
}

type folderFacts struct {
	rules      uint64
	repository bool
}

// NewChecker returns a Checker. exists says whether the sandbox has a path.
func NewChecker(store content.Store, exists func(path string) bool) *Checker {
	return &Checker{store: store, exists: exists, folders: map[string]folderFacts{}}
}

// Warning says how the change could act on the host, or nothing.
func (c *Checker) Warning(change api.Change) (string, error) {
	file := string(change.Path)
	if change.New.IsLink() {
		target, _, err := content.Text(c.store, change.New)
		if warning := linkWarning(file, string(target)); warning != "" || err != nil {
			return warning, err
		}
	}
	folder := c.folder(path.Dir(file))
	if folder.repository && change.New != nil {
		return "it is part of a bare git repository, whose settings can make git run commands", nil
	}
	matched := folder.rules | matching(file, false)
	if change.Status == api.Renamed {
		matched |= c.folder(path.Dir(string(change.OldPath))).rules | matching(string(change.OldPath), false)
	}
	for i, r := range rules {
		if matched&(1<<i) == 0 {
			continue
		}
		if applies, err := c.keysDiffer(change, r.jsonKeys); applies || err != nil {
			return r.warning, err
		}
	}
	return "", nil
}

// matching has a bit for each rule that matches the path itself.
func matching(file string, isDir bool) (bits uint64) {
	file = strings.ToLower(strings.ToUpper(file))
	for i, matcher := range matchers() {
		if matcher.Match(file, isDir) {
			bits |= 1 << i
		}
	}
	return bits
}

func (c *Checker) folder(dir string) folderFacts {
	facts, known := c.folders[dir]
	if known {
		return facts
	}
	if dir != "." {
		facts = c.folder(path.Dir(dir))
		facts.rules |= matching(dir, true)
	}
	has := func(name string) bool { return c.exists(path.Join(dir, name)) }
	facts.repository = facts.repository || has("HEAD") && (has("objects") && has("refs") || has("commondir"))
	c.folders[dir] = facts
	return facts
}

func linkWarning(link, target string) string {
	parts := strings.Split(target, "/")
	// Below a name, which may itself be a link, ".." could lead anywhere.
	firstName := slices.IndexFunc(parts, func(part string) bool { return part != ".." && part != "." })
	reached := path.Join(path.Dir(link), target)
	switch {
	case path.IsAbs(target), reached == "..", strings.HasPrefix(reached, "../"):
		return "it is a link that leads out of the folder"
	case firstName >= 0 && slices.Contains(parts[firstName:], ".."):
		return "it is a link that may lead out of the folder"
	case dotgit.InPath(target):
		return "it is a link into git's own files"
	default:
		return ""
	}
}

// keysDiffer errs toward yes: with no keys, or a file that it cannot read as JSON.
func (c *Checker) keysDiffer(change api.Change, keys []string) (bool, error) {
	if len(keys) == 0 {
		return true, nil
	}
	versions := []*api.FileVersion{change.Old, change.New}
	if change.Status == api.Renamed {
		versions[0] = nil
	}
	var objects [2]map[string]any
	for i, version := range versions {
		if version == nil {
			continue
		}
		text, isText, err := content.Text(c.store, version)
		if !isText || version.IsLink() || json.Unmarshal(text, &objects[i]) != nil {
			return true, err
		}
	}
	return change.New != nil && slices.ContainsFunc(keys, func(key string) bool { return !reflect.DeepEqual(objects[0][key], objects[1][key]) }), nil
}
