//go:build linux

// Package setupcache decides when the saved result of a set-up can stand in for
// running it again.
//
// The result is a layer, which comes to lie over a newer copy of the project.
// Its key covers what the command is likely to read. Its footprint covers what
// the command wrote: if the user has since changed any of that, the layer would
// hide the change, and so is not used.
package setupcache

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/ignore"
)

// lockFiles say what a package manager installs, and with what. They count at any depth.
const lockFiles = `*.lock *.lockb *.lockfile *-lock.json *-lock.yaml *.lock.json *.lock.hcl npm-shrinkwrap.json package.json
pnpm-workspace.yaml .npmrc .yarnrc .yarnrc.yml .nvmrc .node-version deno.json deno.jsonc *.patch
go.mod go.sum go.work go.work.sum Cargo.toml rust-toolchain rust-toolchain.toml
*requirements*.txt *requirements*.in **/requirements/*.txt constraints*.txt pyproject.toml pylock*.toml setup.py setup.cfg Pipfile
.python-version environment.yml environment.yaml pixi.toml Gemfile *.gemspec .ruby-version composer.json mix.exs pubspec.yaml
pom.xml *.gradle *.gradle.kts *.versions.toml gradle-wrapper.properties build.sbt *.csproj *.fsproj Directory.Packages.props
Package.swift Package.resolved *.cabal conanfile.* vcpkg.json .tool-versions mise.toml .mise.toml .gitmodules`

// taskFiles hold what the programs of these names would run.
var taskFiles = map[string]string{
	"make": "Makefile makefile GNUmakefile *.mk", "just": "justfile Justfile", "task": "Taskfile.yml Taskfile.yaml",
}

// Project is the copy that a set-up runs on. Its zero value is no project.
type Project struct {
	Dir      string
	Manifest *api.Manifest
	// Workdir is where the command starts, relative to Dir.
	Workdir string
}

func (p Project) entries() []api.ManifestEntry {
	if p.Manifest == nil {
		return nil
	}
	return p.Manifest.Entries
}

// installed returns a test for being in a folder of dependencies.
func (p Project) installed() func(name string) bool {
	folders := map[string]bool{}
	if p.Manifest != nil {
		for _, folder := range p.Manifest.Dependencies {
			folders[string(folder)] = true
		}
	}
	return func(name string) bool { return covering(folders, name) != "" }
}

// covering returns name, or the folder above it, that is in the set.
func covering(set map[string]bool, name string) string {
	for ; name != "." && name != "/"; name = path.Dir(name) {
		if set[name] {
			return name
		}
	}
	return ""
}

// Key sums up a set-up's surroundings, which must marshal as JSON, its command,
// and the files that it depends on: lock files, inputs, and any that the command names.
func (p Project) Key(surroundings any, command string, inputs []string) (string, error) {
	sum := sha256.New()
	if err := json.NewEncoder(sum).Encode([]any{surroundings, command}); err != nil {
		return "", err
	}
	patterns, named := strings.Fields(lockFiles), map[string]bool{}
	for _, word := range strings.FieldsFunc(command, func(r rune) bool { return strings.ContainsRune(" \t\n;&|()<>'\"=`", r) }) {
		patterns = append(patterns, strings.Fields(taskFiles[word])...)
		named[path.Join(p.Workdir, word)], named[strings.TrimPrefix(word, api.WorkspaceDir+"/")] = true, true
	}
	matcher := (*ignore.Matcher)(nil).With("", []byte(strings.Join(append(patterns, inputs...), "\n")))
	installed, wholeFolders := p.installed(), map[string]bool{}
	for _, entry := range p.entries() {
		name := string(entry.Path)
		if installed(name) || strings.Contains("/"+name+"/", "/.git/") {
			continue
		}
		matches := wholeFolders[path.Dir(name)] || matcher.Match(name, entry.Type == api.EntryDir)
		if entry.Type == api.EntryDir {
			wholeFolders[name] = matches
		} else if matches || named[name] {
			if err := p.describe(sum, entry); err != nil {
				return "", err
			}
		}
	}
	return hex.EncodeToString(sum.Sum(nil)[:16]), nil
}

// describe adds an entry, with its content, to sum.
func (p Project) describe(sum hash.Hash, entry api.ManifestEntry) error {
	fmt.Fprintf(sum, "%q %s %o %d %q\n", entry.Path, entry.Type, entry.Mode, entry.Size, entry.Target)
	if entry.Type != api.EntryFile {
		return nil
	}
	file, err := os.Open(filepath.Join(p.Dir, string(entry.Path)))
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(sum, file)
	return err
}
