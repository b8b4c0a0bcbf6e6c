package project

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/hostgit"
	"github.com/paddock-sandbox/paddock/internal/ignore"
)

const (
	// maxPacks is how many packs a history may be in before the later ones are joined.
	maxPacks = 16
	// maxWithheld bounds the paths that are remembered for the warning about history.
	maxWithheld = 500
)

// addHistory adds the objects that the tips reach. The packs of the project's
// previous base serve again as long as all that they hold still belongs.
func (b *gitDirBuilder) addHistory(ctx context.Context) error {
	key := b.packKey()
	packs := b.reusablePacks(ctx, key)
	var packed []string
	for _, pack := range packs {
		packed = append(packed, pack.Tips...)
		for _, file := range pack.Files {
			b.out.addEntry(file, source{})
		}
	}
	if tips := without(b.tips, packed); len(tips) > 0 {
		pack, err := b.packHistory(ctx, tips, packed)
		if err != nil {
			return err
		}
		pack.Key = key
		packs = append(packs, pack)
	}
	b.record.Packs = packs
	b.warnOfHistory()
	return nil
}

func (b *gitDirBuilder) packKey() string {
	key := fmt.Appendf(nil, "%q %q %q %q", b.project.rules.text, b.ignoreRules, b.rootIgnores, b.git.Shallow)
	if b.git.Config.IsPartial() {
		key = append(key, b.record.Head...) // each checkout fetches more of the same history
	}
	return contentStamp(key)
}

func (b *gitDirBuilder) reusablePacks(ctx context.Context, key string) (packs []api.GitPack) {
	i := slices.IndexFunc(b.out.previous, func(r api.Repository) bool { return r.Path == b.record.Path })
	if i < 0 {
		return nil
	}
	for _, pack := range b.out.previous[i].Packs {
		if pack.Key != key {
			break
		}
		if moved := without(pack.Tips, b.tips); len(moved) > 0 {
			dropped, err := b.git.Scratch.Output(ctx, hostgit.Revisions(moved, b.tips), "rev-list", "--max-count=1", "--stdin")
			if err != nil || dropped != "" {
				break
			}
		}
		packs = append(packs, pack)
	}
	if len(packs) >= maxPacks {
		return packs[:1]
	}
	return packs
}

func without(all, some []string) []string {
	drop := make(map[string]bool, len(some))
	for _, id := range some {
		drop[id] = true
	}
	return slices.DeleteFunc(slices.Clone(all), func(id string) bool { return drop[id] })
}

func (b *gitDirBuilder) packHistory(ctx context.Context, tips, packed []string) (api.GitPack, error) {
	ignores := (*ignore.Matcher)(nil).With("", b.ignoreRules).With("", b.rootIgnores)
	var secret, ignored []string
	entries, err := b.addRevisions(ctx, tips, packed, func(name string) {
		switch inProject := join(b.path, name); {
		case b.tracksBelow(inProject):
		case b.project.rules.withholds(inProject):
			secret = appendBounded(secret, inProject)
		case b.lookup(inProject) == nil && ignores.Match(name, false):
			ignored = appendBounded(ignored, inProject)
		}
	})
	return api.GitPack{Tips: tips, Files: entries, Withheld: api.Texts(append(secret, ignored...))}, err
}

func appendBounded(names []string, name string) []string {
	if len(names) >= maxWithheld || slices.Contains(names, name) {
		return names
	}
	return append(names, name)
}

// warnOfHistory names an ignored file only if the folder has it now: old build
// output that was once committed by mistake is nobody's secret.
func (b *gitDirBuilder) warnOfHistory() {
	p := b.project
	for _, pack := range b.record.Packs {
		for _, name := range pack.Withheld {
			if p.rules.withholds(string(name)) || slices.Contains(p.leftOut, name) {
				p.notices.inHistory = append(p.notices.inHistory, string(name))
			}
		}
	}
}

func (b *gitDirBuilder) addPack(files []string) (entries []api.ManifestEntry, err error) {
	for _, file := range files {
		info, err := os.Stat(file)
		if err != nil {
			return nil, err
		}
		entries = append(entries, b.addPackFile(info.Name(), info.Size(), source{file: file}))
	}
	return entries, nil
}

func (b *gitDirBuilder) addPackFile(name string, size int64, from source) api.ManifestEntry {
	entry := api.ManifestEntry{
		Path: api.Text(b.name(path.Join("objects/pack", name))), Type: api.EntryFile,
		Mode: 0o444, Size: size, MTimeNS: madeUpTime.UnixNano(), Stamp: "named by its content",
	}
	b.out.addEntry(entry, from)
	return entry
}

// packRevisions packs what tips reach and known do not, and shows visit each path in it.
func packRevisions(ctx context.Context, git *hostgit.Session, tips, known []string, visit func(name string)) ([]string, error) {
	listing, err := listObjects(ctx, git, tips, known, visit)
	if err != nil {
		return nil, err
	}
	defer listing.Close()
	return writePack(ctx, git, fromStart(listing))
}

// addRevisions is packRevisions for a base.
func (b *gitDirBuilder) addRevisions(ctx context.Context, tips, known []string, visit func(name string)) ([]api.ManifestEntry, error) {
	listing, err := listObjects(ctx, b.git, tips, known, visit)
	if err != nil {
		return nil, err
	}
	defer listing.Close()
	taken, rest, err := b.takeHostPack(listing)
	if err != nil {
		return nil, err
	}
	files, err := writePack(ctx, b.git, rest)
	if err != nil {
		return nil, err
	}
	written, err := b.addPack(files)
	return append(taken, written...), err
}

// listObjects returns a file in the scratch repository, for the caller to close.
func listObjects(ctx context.Context, git *hostgit.Session, tips, known []string, visit func(name string)) (*os.File, error) {
	listing, err := os.CreateTemp(git.Dir, "objects-")
	if err != nil {
		return nil, err
	}
	args := []string{"rev-list", "--objects", "--stdin"}
	if git.Config.IsPartial() {
		args = append(args, "--missing=allow-any")
	}
	if err := git.Scratch(ctx, strings.NewReader(hostgit.Revisions(tips, known)), listing, args...); err != nil {
		return nil, errors.Join(err, listing.Close())
	}
	lines := bufio.NewScanner(fromStart(listing))
	for lines.Scan() {
		if _, name, _ := strings.Cut(lines.Text(), " "); name != "" {
			visit(name)
		}
	}
	if err := lines.Err(); err != nil {
		return nil, errors.Join(err, listing.Close())
	}
	return listing, nil
}

// writePack packs the objects listed, and returns the files, the pack itself
// first; none if there were no objects. It keeps the deltas that git has and
// seeks no new ones, since time matters more here than size.
func writePack(ctx context.Context, git *hostgit.Session, objects io.Reader) ([]string, error) {
	out := &hostgit.BoundedBuffer{Limit: 1 << 10}
	prefix := filepath.Join(git.Dir, "pack")
	err := git.Scratch(ctx, objects, out, "pack-objects", "-q", "--non-empty", "--window=0", "--compression=1", "--delta-base-offset", prefix)
	if err != nil || len(out.Data) == 0 {
		return nil, err
	}
	name := prefix + "-" + strings.TrimSpace(string(out.Data))
	if git.Config.IsPartial() {
		return []string{name + ".pack", name + ".idx", name + ".promisor"}, os.WriteFile(name+".promisor", nil, 0o600)
	}
	return []string{name + ".pack", name + ".idx"}, nil
}
