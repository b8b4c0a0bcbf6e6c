package project

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/hostgit"
)

// committed is what HEAD has at a path. Its mode is 0 if HEAD has nothing there.
type committed struct {
	mode uint32
	id   []byte
}

// addIndex adds the index, with what is staged. A tracked file that stays out
// is listed as HEAD has it, and marked so that git does not take it for deleted.
func (b *gitDirBuilder) addIndex(ctx context.Context, hostHead string) error {
	if b.index.Written.IsZero() {
		return nil
	}
	staged, err := b.stagedPaths(ctx, hostHead)
	if err != nil {
		return err
	}
	index := &hostgit.Index{Entries: make([]hostgit.IndexEntry, 0, len(b.index.Entries))}
	if len(staged) == 0 {
		index.Trees = b.index.Trees
	}
	var objects []string
	for i, entry := range b.index.Entries {
		inHead, isStaged := staged[entry.Path]
		if b.project.rules.withholds(join(b.path, entry.Path)) {
			if isStaged && (inHead.mode == 0 || i > 0 && b.index.Entries[i-1].Path == entry.Path) {
				continue
			}
			if isStaged {
				entry.Reset(inHead.mode, inHead.id)
			}
			entry.SkipWorktree()
		} else if isStaged && !entry.IsSubmodule() {
			objects = append(objects, hex.EncodeToString(entry.ID))
		}
		index.Entries = append(index.Entries, entry)
	}
	b.out.addContent(b.name("index"), 0o644, b.index.Written, b.git.EncodeIndex(index))
	if objects, err = b.git.Scratch.Present(ctx, objects); err != nil || len(objects) == 0 {
		return err
	}
	files, err := writePack(ctx, b.git, strings.NewReader(hostgit.Revisions(objects, nil)))
	if err != nil {
		return err
	}
	_, err = b.addPack(files)
	return err
}

// stagedPaths returns the paths at which the index differs from HEAD.
func (b *gitDirBuilder) stagedPaths(ctx context.Context, head string) (staged map[string]committed, err error) {
	if head == "" {
		if head, err = b.git.EmptyTree(); err != nil {
			return nil, err
		}
	}
	args := []string{"diff-index", "--cached", "--raw", "-z", "--no-renames", "--no-abbrev", "--ignore-submodules=none", head, "--"}
	if b.subfolder != "" {
		args = append(args, b.subfolder)
	}
	out, err := b.git.Scratch.Output(ctx, "", args...)
	if err != nil {
		return nil, err
	}
	staged = map[string]committed{}
	for pair := range slices.Chunk(strings.Split(out, "\x00"), 2) {
		if len(pair) < 2 {
			break
		}
		var old committed
		var newMode uint32
		if _, err := fmt.Sscanf(pair[0], ":%o %o %x", &old.mode, &newMode, &old.id); err != nil {
			return nil, fmt.Errorf("git described a change as %q", pair[0])
		}
		staged[b.relative(pair[1])] = old
	}
	return staged, nil
}
