//go:build linux

package workspace

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/dotgit"
	"github.com/paddock-sandbox/paddock/internal/snapfile"
)

// maxListingBytes bounds the lists of an imported copy, which are held in memory.
const maxListingBytes = 512 << 20

var (
	hexDigest   = regexp.MustCompile(`^[0-9a-f]{64}$`)
	hexCommitID = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
)

// portable starts a copy in a snapshot file. The base's entries follow it, then the
// content of its files, then each moved file with its content if that is new.
//
// It has nothing that describes the exporter's machine: no folder, and no branches of the host.
type portable struct {
	Entries      int               `json:"entries"`
	Moved        int               `json:"moved"`
	Dependencies []api.Text        `json:"dependencies,omitempty"`
	LeftOut      []api.Text        `json:"left_out,omitempty"`
	IgnoreRules  api.Text          `json:"ignore_rules,omitempty"`
	Repositories []api.Repository  `json:"repositories,omitempty"`
	KnownCommits []string          `json:"known_commits,omitempty"`
	Origins      map[string]string `json:"origins,omitempty"`
}

// Export writes the copy's base, and what has been applied from it. Its layers are the caller's to write.
func (c Copy) Export(w *snapfile.Writer) error {
	manifest, err := ManifestOf(c.BaseDir)
	if err != nil {
		return err
	}
	b := &baseline{}
	if err := readChangesJSON(c.statePath(baselineName), b); errors.Is(err, fs.ErrNotExist) {
		b.adopt(manifest)
	} else if err != nil {
		return err
	}
	commits, err := c.commitRecord()
	if err != nil {
		return err
	}
	head := portable{
		Entries: len(manifest.Entries), Moved: len(b.Moved), Dependencies: b.Dependencies, LeftOut: b.LeftOut, IgnoreRules: b.IgnoreRules,
		Repositories: manifest.Repositories, KnownCommits: commits.Known, Origins: commits.Origins,
	}
	if err := w.Value(head); err != nil {
		return err
	}
	if err := c.exportBase(w, manifest.Entries); err != nil {
		return err
	}
	return c.exportMoved(w, b.Moved)
}

func (c Copy) exportBase(w *snapfile.Writer, entries []api.ManifestEntry) error {
	for _, entry := range entries {
		entry.Stamp = ""
		if err := w.Value(entry); err != nil {
			return err
		}
	}
	for _, entry := range entries {
		if entry.Type != api.EntryFile {
			continue
		}
		if err := w.File(filepath.Join(c.BaseDir, string(entry.Path))); err != nil {
			return err
		}
	}
	return nil
}

func (c Copy) exportMoved(w *snapfile.Writer, moved movedFiles) error {
	sent := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(moved)) {
		version := moved[name]
		err := w.Value(movedFile{api.Text(name), version})
		if err == nil && version != nil && !sent[version.SHA256] {
			sent[version.SHA256] = true
			err = w.File(c.statePath(objectsName, version.SHA256))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ImportedBase is a base that has been read, and that nothing can use yet.
type ImportedBase struct {
	bases  *Bases
	upload *baseUpload
}

// Publish makes the base usable, held by owner, and returns its id.
func (i *ImportedBase) Publish(owner string) (string, error) {
	if err := i.bases.publish(i.upload); err != nil {
		return "", err
	}
	_, err := i.bases.Hold(i.upload.id, owner)
	return i.upload.id, err
}

// Discard deletes the base, unless it was published.
func (i *ImportedBase) Discard() { _ = i.upload.abandon(nil) }

// importer reads a copy from a hostile file.
type importer struct {
	*snapfile.Reader
	listed int64
}

// Import reads what Export wrote. It fills the new folder stateDir, which the caller
// removes after a failure. The base belongs to no project, so no upload builds on it.
func (b *Bases) Import(r *snapfile.Reader, stateDir string) (*ImportedBase, error) {
	in := &importer{Reader: r}
	var head portable
	if err := in.list(&head); err != nil {
		return nil, err
	}
	if err := head.check(); err != nil {
		return nil, err
	}
	manifest := &api.Manifest{
		Version: api.ManifestVersion, Dependencies: head.Dependencies, LeftOut: head.LeftOut, IgnoreRules: head.IgnoreRules,
		Repositories: head.Repositories,
	}
	id := importedKey + "-" + strings.ToLower(rand.Text()[:16])
	u := &baseUpload{id: id, dir: b.path("scratch", id), manifest: manifest}
	err := in.base(u, head.Entries)
	if err == nil {
		err = in.state(Copy{StateDir: stateDir}, head)
	}
	if err != nil {
		return nil, u.abandon(err)
	}
	return &ImportedBase{b, u}, nil
}

// importedKey takes the place of a project's key, which is always hex.
const importedKey = "imported"

// check lets nothing through that git could take for an option.
func (p portable) check() error {
	ids := slices.Concat(p.KnownCommits, slices.Collect(maps.Keys(p.Origins)), slices.Collect(maps.Values(p.Origins)))
	var names []api.Text
	for _, repository := range p.Repositories {
		if repository.Head != "" {
			ids = append(ids, repository.Head)
		}
		if repository.Branch != "" {
			names = append(names, repository.Branch)
		}
		for from, to := range repository.Origins {
			ids = append(ids, from, to)
		}
		for _, ref := range repository.Refs {
			ids, names = append(ids, ref.ID), append(names, ref.Name)
		}
		for _, pack := range repository.Packs {
			ids = append(ids, pack.Tips...)
		}
	}
	badName := func(name api.Text) bool {
		return !strings.HasPrefix(string(name), "refs/") || !isPlainPath(string(name)) || strings.ContainsAny(string(name), " :\r\n")
	}
	if slices.ContainsFunc(ids, func(id string) bool { return !hexCommitID.MatchString(id) }) || slices.ContainsFunc(names, badName) {
		return snapfile.Damaged("its workspace has a git ref that is not one")
	}
	if p.Entries > api.MaxManifestEntries || p.Moved > api.MaxManifestEntries {
		return snapfile.Damaged("its workspace has more than %d files", api.MaxManifestEntries)
	}
	return nil
}

func isPlainPath(name string) bool {
	return name != "." && filepath.IsLocal(name) && path.Clean(name) == name && !strings.Contains(name, "\x00")
}

// list reads a value that stays in memory.
func (in *importer) list(into any) error {
	size, err := in.Value(into)
	if in.listed += size; in.listed > maxListingBytes {
		return api.Errorf(api.Exhausted, "the list of the snapshot's workspace is longer than %d MiB", maxListingBytes>>20)
	}
	return err
}

func (in *importer) base(u *baseUpload, entries int) error {
	const folderCost = 4096
	for range entries {
		var entry api.ManifestEntry
		err := in.list(&entry)
		if err == nil && entry.Type != api.EntryFile {
			err = in.Charge(folderCost)
		}
		if err != nil {
			return err
		}
		entry.Stamp = ""
		u.manifest.Entries = append(u.manifest.Entries, entry)
	}
	if err := admitManifest(u.manifest); err != nil {
		return snapfile.Damaged("%w", err)
	}
	if err := checkPacks(u.manifest); err != nil {
		return err
	}
	if err := u.layOut(&api.Manifest{}, "", nil); err != nil {
		return err
	}
	tree, err := u.openTree()
	if err != nil {
		return err
	}
	defer tree.Close()
	for _, i := range u.missing {
		entry := &u.manifest.Entries[i]
		file := filepath.Join(tree.Name(), string(entry.Path))
		if entry.Size, err = in.File(file); err != nil {
			return err
		}
		if err := errors.Join(os.Chmod(file, fs.FileMode(entry.Mode)), setEntryTime(int(tree.Fd()), *entry)); err != nil {
			return err
		}
	}
	return nil
}

// checkPacks makes sure that a pack's index, which is opened by its path, is no link.
func checkPacks(manifest *api.Manifest) error {
	named := map[api.Text]bool{}
	for _, repository := range manifest.Repositories {
		for _, pack := range repository.Packs {
			for _, file := range pack.Files {
				named[file.Path] = true
			}
		}
	}
	for _, entry := range manifest.Entries {
		if entry.Type == api.EntryFile {
			delete(named, entry.Path)
		}
	}
	if len(named) > 0 {
		return snapfile.Damaged("its workspace has a git pack that is not a file")
	}
	return nil
}

func (in *importer) state(c Copy, head portable) error {
	if err := os.MkdirAll(c.statePath(objectsName), 0o700); err != nil {
		return err
	}
	b := &baseline{Format: changesFormat, Dependencies: head.Dependencies, LeftOut: head.LeftOut, IgnoreRules: head.IgnoreRules, Moved: movedFiles{}}
	sizes := map[string]int64{}
	for range head.Moved {
		var file movedFile
		if err := in.list(&file); err != nil {
			return err
		}
		if name := string(file.Path); !isPlainPath(name) || dotgit.InPath(name) {
			return snapfile.Damaged("its workspace has a change to %.200q", name)
		}
		if err := in.object(c, file.Version, sizes); err != nil {
			return err
		}
		b.Moved[string(file.Path)] = file.Version
	}
	return errors.Join(c.saveBaseline(b), c.RecordCommits(api.CommitRecord{Known: head.KnownCommits, Origins: head.Origins}))
}

// object reads a version's content, unless sizes has it already.
func (in *importer) object(c Copy, version *api.FileVersion, sizes map[string]int64) (err error) {
	if version == nil {
		return nil
	}
	if !hexDigest.MatchString(version.SHA256) || !slices.Contains([]api.FileType{api.RegularFile, api.ExecutableFile, api.SymbolicLink}, version.Type) {
		return snapfile.Damaged("its workspace has a file of no known kind")
	}
	if _, known := sizes[version.SHA256]; !known {
		if sizes[version.SHA256], err = in.File(c.statePath(objectsName, version.SHA256)); err != nil {
			return err
		}
	}
	if sizes[version.SHA256] != version.Size {
		return snapfile.Damaged("a file of its workspace has the wrong size")
	}
	return nil
}
