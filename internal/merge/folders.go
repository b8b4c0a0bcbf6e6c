package merge

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
)

// maxEmptyFolders bounds the search through a folder that a file is to replace.
const maxEmptyFolders = 10_000

// planFolders makes room for each write, and refuses those for which there is none.
func (p *planner) planFolders(ctx context.Context) error {
	p.removed, p.folders = map[string]bool{}, map[string]Node{}
	for _, removal := range p.Removals {
		p.removed[removal.Path] = true
	}
	slices.SortFunc(p.Writes, func(a, b Action) int { return cmp.Compare(a.Path, b.Path) })
	missing, stays := map[string]bool{}, map[string]bool{}
	var writes []Action
	for _, write := range p.Writes {
		if write.Before == nil {
			obstacle, err := p.makeRoom(ctx, write.Path, missing)
			if err != nil {
				return fmt.Errorf("%s: %w", write.Path, err)
			}
			if obstacle != "" {
				p.refuse(write.Path, obstacle)
				stays[write.from] = true
				continue
			}
		}
		writes = append(writes, write)
	}
	p.Writes, p.MakeFolders = writes, slices.Sorted(maps.Keys(missing))
	// A file that cannot move to its new name keeps its old one.
	p.Removals = slices.DeleteFunc(p.Removals, func(a Action) bool { return stays[a.Path] })
	return nil
}

// makeRoom plans the folders above a new file and the removal of one in its
// place, or says what is in the way.
func (p *planner) makeRoom(ctx context.Context, file string, missing map[string]bool) (obstacle string, err error) {
	_, receiving := p.sideNames()
	var parents []string
	for parent := path.Dir(file); parent != "."; parent = path.Dir(parent) {
		node, err := p.statFolder(ctx, parent)
		if err != nil {
			return "", err
		}
		if node.Folder {
			break
		}
		if node != (Node{}) && !p.removed[parent] {
			return fmt.Sprintf("%s is not a folder %s", parent, receiving), nil
		}
		parents = append(parents, parent)
	}
	node, err := p.Into.Stat(ctx, file)
	if err != nil {
		return "", err
	}
	if node.Special {
		return "it is a socket, pipe or device " + receiving, nil
	}
	if node.Folder {
		var emptied []string
		if other, err := p.findOther(ctx, file, &emptied); other != "" || err != nil {
			return fmt.Sprintf("it is a folder %s, and holds %s", receiving, other), err
		}
		slices.Reverse(emptied)
		p.RemoveFolders = append(p.RemoveFolders, emptied...)
	}
	for _, parent := range parents {
		missing[parent] = true
	}
	return "", nil
}

func (p *planner) statFolder(ctx context.Context, folder string) (Node, error) {
	node, known := p.folders[folder]
	if known {
		return node, nil
	}
	node, err := p.Into.Stat(ctx, folder)
	p.folders[folder] = node
	return node, err
}

// findOther returns something below folder that the plan does not remove. It
// adds the folders that it passes to emptied, parents first.
func (p *planner) findOther(ctx context.Context, folder string, emptied *[]string) (string, error) {
	if *emptied = append(*emptied, folder); len(*emptied) > maxEmptyFolders {
		return folder, nil
	}
	names, err := p.Into.Names(folder)
	if err != nil {
		return "", err
	}
	for _, name := range names {
		child := folder + "/" + name
		if p.removed[child] {
			continue
		}
		if node, err := p.Into.Stat(ctx, child); !node.Folder || err != nil {
			return child, err
		}
		if other, err := p.findOther(ctx, child, emptied); other != "" || err != nil {
			return other, err
		}
	}
	return "", nil
}
