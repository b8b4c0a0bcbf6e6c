package project

import (
	"bytes"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/hostgit"
)

// maxScriptBytes bounds the files in which the project's path is rewritten.
const maxScriptBytes = 256 << 10

// ignoredDependencies are names that some projects write and others install, so
// they count as dependencies only when they are ignored.
var ignoredDependencies = []string{
	"vendor", "vendor/bundle", "bower_components", "jspm_packages", "Pods", "__pypackages__", ".venv", "venv",
	".yarn/cache", ".yarn/unplugged", ".yarn/install-state.gz", ".pnp.cjs", ".pnp.loader.mjs", ".pnp.data.json",
}

// holdsDependencies reports whether a folder of this name is worth entering though it is ignored.
func holdsDependencies(name string) bool { return name == ".yarn" }

// isDependency reports whether a path, of which git tracks nothing, was put there by a package manager.
func (p *Project) isDependency(name string, info fs.FileInfo, in scope) bool {
	if info.IsDir() {
		if _, err := os.Lstat(filepath.Join(p.hostPath(name), "pyvenv.cfg")); err == nil || info.Name() == "node_modules" {
			return true
		}
	}
	return in.ignored && slices.ContainsFunc(ignoredDependencies, func(known string) bool {
		return strings.HasSuffix("/"+name, "/"+known)
	})
}

// relocate makes an installed file that names the project's folder name /workspace instead.
func (p *Project) relocate(entry *api.ManifestEntry, dependency string) {
	if entry.Type == api.EntryLink {
		if rel, ok := hostgit.Within(p.Folder, string(entry.Target)); ok && path.IsAbs(string(entry.Target)) {
			entry.Target = api.Text(path.Join(api.WorkspaceDir, rel))
		}
		return
	}
	if entry.Size > maxScriptBytes || !namesItsPlace(strings.TrimPrefix(string(entry.Path), dependency+"/")) {
		return
	}
	content, err := hostgit.ReadFile(p.Folder, string(entry.Path), maxScriptBytes)
	if err != nil || bytes.IndexByte(content, 0) >= 0 {
		return
	}
	if moved := replaceFolder(content, p.Folder, api.WorkspaceDir); !bytes.Equal(moved, content) {
		entry.Size, entry.Stamp = int64(len(moved)), contentStamp(moved)
		p.rewritten[entry.Path] = moved
	}
}

// namesItsPlace reports whether installers write absolute paths into this file of a dependency folder.
func namesItsPlace(name string) bool {
	dir, file := path.Split(name)
	if dir == "bin/" || strings.HasSuffix("/"+dir, "/.bin/") || name == "pyvenv.cfg" {
		return true
	}
	isPathFile := strings.HasSuffix(file, ".pth") || strings.HasSuffix(file, ".egg-link") || strings.HasPrefix(file, "__editable__")
	return isPathFile && strings.HasSuffix(dir, "/site-packages/")
}

// replaceFolder replaces from where it is a whole path or the start of one.
func replaceFolder(content []byte, from, to string) []byte {
	var out []byte
	for {
		before, after, found := bytes.Cut(content, []byte(from))
		out = append(out, before...)
		if !found {
			return out
		}
		startsPath := len(out) == 0 || !isNameByte(out[len(out)-1])
		if startsPath && (len(after) == 0 || !isNameByte(after[0])) {
			out = append(out, to...)
		} else {
			out = append(out, from...)
		}
		content = after
	}
}

func isNameByte(c byte) bool {
	return c >= 0x80 || 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' || c == '.' || c == '_' || c == '-'
}
