// Package merge works out how one side's changes combine with what the other
// side has now. It changes nothing: apply carries a plan out on the host, and
// sync in a sandbox.
package merge

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/content"
	"github.com/paddock-sandbox/paddock/internal/linediff"
)

// Node is what a tree has at a path. Its zero value is nothing.
type Node struct {
	File    *api.FileVersion // a regular file or a link
	Folder  bool
	Special bool // a socket, pipe or device
}

// Tree is the side that receives changes. It follows no link: below anything
// but a real folder there is nothing.
type Tree interface {
	Stat(ctx context.Context, path string) (Node, error)
	Names(folder string) ([]string, error)
	Open(path string) (io.ReadCloser, error)
}

// Request is a set of changes and the tree that is to receive them.
type Request struct {
	Changes []api.Change
	// Fetch has the changes' old and new content.
	Fetch content.Fetch
	Into  Tree
	// IntoSandbox says which side Into is.
	IntoSandbox bool
	Resolution  api.Resolution
}

// threeWay is one file's versions. Its current version is at from, which differs from path in a rename.
type threeWay struct {
	path, from              string
	base, current, incoming *api.FileVersion
}

type planner struct {
	Request
	Plan
	// texts are the files whose content both sides changed.
	texts   []threeWay
	removed map[string]bool
	folders map[string]Node
}

// NewPlan merges three ways: each change's old version is the common ancestor.
func NewPlan(ctx context.Context, request Request) (*Plan, error) {
	p := &planner{Request: request}
	for _, change := range request.Changes {
		if err := p.addChange(ctx, change); err != nil {
			return nil, fmt.Errorf("%s: %w", change.Path, err)
		}
	}
	if err := p.mergeTexts(ctx); err != nil {
		return nil, err
	}
	if err := p.planFolders(ctx); err != nil {
		return nil, err
	}
	slices.SortFunc(p.Conflicts, func(a, b api.FileConflict) int { return cmp.Compare(a.Path, b.Path) })
	return &p.Plan, nil
}

func (p *planner) addChange(ctx context.Context, change api.Change) error {
	path, oldPath := string(change.Path), string(change.OldPath)
	here, err := p.Into.Stat(ctx, path)
	if err != nil {
		return err
	}
	if change.Status != api.Renamed {
		p.decide(threeWay{path, path, change.Old, here.File, change.New})
		return nil
	}
	source, err := p.Into.Stat(ctx, oldPath)
	if err != nil {
		return err
	}
	if here.File == nil && source.File.IsFile() && change.New.IsFile() {
		// Edits that were made under the old name move with the file.
		p.decide(threeWay{path, oldPath, change.Old, source.File, change.New})
		return nil
	}
	p.decide(threeWay{oldPath, oldPath, change.Old, source.File, nil})
	p.decide(threeWay{path, path, nil, here.File, change.New})
	return nil
}

func (p *planner) decide(f threeWay) {
	incoming, receiving := p.sideNames()
	switch {
	case f.current.Equal(f.base), f.current.Equal(f.incoming):
		p.settle(f, Action{After: f.incoming})
	case f.current == nil:
		p.conflict(f, "changed "+incoming+", deleted "+receiving)
	case f.incoming == nil:
		p.conflict(f, "deleted "+incoming+", changed "+receiving)
	case f.current.IsLink() || f.incoming.IsLink() || f.base.IsLink():
		p.conflict(f, "both sides changed it, and it is or was a link")
	case f.current.SHA256 == f.incoming.SHA256, f.base != nil && f.current.SHA256 == f.base.SHA256:
		p.settle(f, Action{After: withType(f.incoming, mergedType(f))})
	case f.base == nil && p.Resolution != api.ResolveMarkers:
		p.conflict(f, "added on both sides, with different content")
	case f.base != nil && f.incoming.SHA256 == f.base.SHA256 && f.from == f.path:
		p.settle(f, Action{After: withType(f.current, mergedType(f))})
	case max(f.current.Size, f.incoming.Size) > linediff.MaxBytes || f.base != nil && f.base.Size > linediff.MaxBytes:
		p.conflict(f, "both sides changed it, and it is too large to merge")
	default:
		p.texts = append(p.texts, f)
	}
}

func (p *planner) sideNames() (incoming, receiving string) {
	if p.IntoSandbox {
		return "on the host", "in the sandbox"
	}
	return "in the sandbox", "on the host"
}

func (p *planner) incomingWins() bool {
	return p.Resolution == api.ResolveHost && p.IntoSandbox || p.Resolution == api.ResolveSandbox && !p.IntoSandbox
}

func (p *planner) receiverWins() bool {
	return p.Resolution == api.ResolveSandbox && p.IntoSandbox || p.Resolution == api.ResolveHost && !p.IntoSandbox
}

// mergedType takes the executable bit from the side that changed it.
func mergedType(f threeWay) api.FileType {
	if f.base != nil && f.incoming.Type == f.base.Type {
		return f.current.Type
	}
	return f.incoming.Type
}

func withType(version *api.FileVersion, kind api.FileType) *api.FileVersion {
	return &api.FileVersion{Type: kind, Size: version.Size, SHA256: version.SHA256}
}

// settle records the steps that leave f as action.After.
func (p *planner) settle(f threeWay, action Action) {
	action.Path, action.Before = f.path, f.current
	if f.from != f.path {
		p.Removals = append(p.Removals, Action{Path: f.from, Before: f.current})
		action.Before, action.from = nil, f.from
	}
	switch {
	case action.After.Equal(action.Before):
	case action.After == nil:
		p.Removals = append(p.Removals, action)
	default:
		p.Writes = append(p.Writes, action)
	}
}

func (p *planner) conflict(f threeWay, reason string) {
	if p.incomingWins() {
		p.settle(f, Action{After: f.incoming})
	} else {
		p.refuse(f.from, reason)
	}
}

// refuse leaves path as it is, which is a conflict unless the receiver's side wins.
func (p *planner) refuse(path, reason string) {
	if !p.receiverWins() {
		p.Conflicts = append(p.Conflicts, api.FileConflict{Path: api.Text(path), Reason: reason})
	}
}

func (p *planner) mergeTexts(ctx context.Context) error {
	if len(p.texts) == 0 {
		return nil
	}
	var versions []*api.FileVersion
	for _, f := range p.texts {
		if f.base != nil {
			versions = append(versions, f.base)
		}
		versions = append(versions, f.incoming)
	}
	stream, err := p.Fetch(ctx, versions)
	if err != nil {
		return err
	}
	defer stream.Close()
	for _, f := range p.texts {
		if err := p.mergeText(ctx, f, stream); err != nil {
			return fmt.Errorf("merging %s: %w", f.path, err)
		}
	}
	return nil
}

func (p *planner) mergeText(ctx context.Context, f threeWay, stream io.Reader) (err error) {
	var base []byte
	if f.base != nil {
		if base, err = content.Read(ctx, stream, f.base); err != nil {
			return err
		}
	}
	incoming, err := content.Read(ctx, stream, f.incoming)
	if err != nil {
		return err
	}
	current, err := p.readCurrent(ctx, f)
	if err != nil {
		return err
	}
	merged, marked := current, false
	if f.base == nil || f.base.SHA256 != f.incoming.SHA256 {
		if !linediff.IsText(base) || !linediff.IsText(incoming) || !linediff.IsText(current) {
			p.conflict(f, "both sides changed it, and it is not text")
			return nil
		}
		host, sandbox := current, incoming
		if p.IntoSandbox {
			host, sandbox = incoming, current
		}
		merged, marked = Text(base, host, sandbox, p.Resolution)
	}
	if marked && p.Resolution != api.ResolveMarkers {
		p.refuse(f.from, "both sides changed the same lines")
		return nil
	}
	p.settle(f, Action{After: content.Of(mergedType(f), merged), Merged: true, content: merged, Markers: marked})
	return nil
}

func (p *planner) readCurrent(ctx context.Context, f threeWay) ([]byte, error) {
	file, err := p.Into.Open(f.from)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return content.Read(ctx, file, f.current)
}
