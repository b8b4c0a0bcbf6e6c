//go:build linux

package workspace

import (
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
)

// ManifestOf describes the base whose folder, as Hold returned it, is baseDir.
func ManifestOf(baseDir string) (*api.Manifest, error) {
	manifest := &api.Manifest{}
	if err := readBaseJSON(filepath.Join(filepath.Dir(baseDir), baseManifestName), manifest); err != nil {
		return nil, err
	}
	if manifest.Version != api.ManifestVersion {
		return nil, unknownManifestVersion(manifest.Version)
	}
	return manifest, nil
}

func readBaseJSON(file string, into any) error {
	data, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		return fmt.Errorf("reading the record of a workspace: %w", err)
	}
	return nil
}

func writeBaseJSON(file string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(file, data, 0o600)
}

func unknownManifestVersion(version int) error {
	return api.Errorf(api.Unsupported, "the workspace's manifest has version %d, and this daemon knows %d", version, api.ManifestVersion).
		WithHint("Upgrade Paddock, then run `paddock daemon stop`; sandboxes go on.")
}

// admitManifest checks that the entries make one tree, so that no path leads
// through a link or out of it, and settles their modes.
func admitManifest(manifest *api.Manifest) error {
	if manifest.Version != api.ManifestVersion {
		return unknownManifestVersion(manifest.Version)
	}
	if len(manifest.Entries) > api.MaxManifestEntries {
		return api.Errorf(api.Exhausted, "the workspace has more than %d files", api.MaxManifestEntries).
			WithHint("Leave some out with --exclude.")
	}
	types := make(map[string]api.EntryType, len(manifest.Entries)+1)
	types["."] = api.EntryDir
	for i := range manifest.Entries {
		entry := &manifest.Entries[i]
		name := string(entry.Path)
		if problem := admitEntry(entry, types); problem != "" {
			return api.Errorf(api.Invalid, "the manifest's entry %q %s", name, problem)
		}
		types[name] = entry.Type
	}
	for _, repository := range manifest.Repositories {
		if types[path.Join(string(repository.Path), ".git")] != api.EntryDir {
			return api.Errorf(api.Invalid, "the manifest's repository %q has no .git folder", repository.Path)
		}
	}
	return nil
}

func admitEntry(entry *api.ManifestEntry, earlier map[string]api.EntryType) (problem string) {
	name := string(entry.Path)
	switch {
	case !filepath.IsLocal(name) || path.Clean(name) != name || strings.Contains(name, "\x00"):
		return "is not a plain relative path"
	case earlier[name] != "":
		return "is listed twice"
	case earlier[path.Dir(name)] != api.EntryDir:
		return "is not in a folder that was listed before it"
	}
	switch entry.Type {
	case api.EntryFile:
		entry.Mode = entry.Mode&0o777 | 0o400
	case api.EntryDir:
		entry.Mode = entry.Mode&0o777 | 0o700
	case api.EntryLink:
		entry.Mode = 0o777
		if entry.Target == "" || strings.Contains(string(entry.Target), "\x00") {
			return "is a link with no valid target"
		}
	default:
		return "has an unknown type"
	}
	return ""
}
