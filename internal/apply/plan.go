package apply

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/content"
	"github.com/paddock-sandbox/paddock/internal/dotgit"
	"github.com/paddock-sandbox/paddock/internal/merge"
)

const (
	maxLinkBytes = 4096
	chooseHint   = "Nothing was changed. Name the other paths to apply only those."
)

// Plan is what an apply would do.
type Plan struct {
	*merge.Plan
	// Skipped lists the changes that would replace a file which was kept out of the copy.
	Skipped []api.Text

	fetch content.Fetch
}

// Plan merges the changes with what the folder has now. It writes nothing.
// The changes are not trusted, even when they come from a daemon.
func (f *Folder) Plan(ctx context.Context, changes []api.Change, fetch content.Fetch, resolution api.Resolution) (plan *Plan, err error) {
	plan = &Plan{fetch: fetch}
	var wanted []api.Change
	for _, change := range changes {
		if problem := problemWith(change); problem != "" {
			return nil, api.Errorf(api.Denied, "refusing to apply %s: %s", change.Path, problem).WithHint(chooseHint)
		}
		if change.Excluded {
			if e, err := f.find(string(change.Path)); e.info != nil || err != nil {
				plan.Skipped = append(plan.Skipped, change.Path)
				continue
			}
		}
		wanted = append(wanted, change)
	}
	tree := caseAware{f, f.respelled(wanted)}
	plan.Plan, err = merge.NewPlan(ctx, merge.Request{Changes: wanted, Fetch: fetch, Into: tree, Resolution: resolution})
	return plan, err
}

func problemWith(change api.Change) string {
	for _, text := range []api.Text{change.Path, change.Source()} {
		file := strings.ToValidUTF8(string(text), "_")
		switch {
		case !fs.ValidPath(file) || file == "." || !filepath.IsLocal(file) || strings.Contains(file, "\x00"):
			return "it is not a path within the folder"
		case runtime.GOOS == "windows" && (strings.ContainsAny(file, `\:`) || strings.Contains(file+"/", "./") || strings.Contains(file+"/", " /")):
			return "Windows would give it another name"
		case dotgit.InPath(file):
			return "it would be written into .git"
		case strings.Contains("/"+strings.ToLower(file), "/"+stagePrefix):
			return "Paddock keeps that name for itself"
		}
	}
	for _, version := range []*api.FileVersion{change.Old, change.New} {
		if version != nil && (version.Size < 0 || version.IsLink() && version.Size > maxLinkBytes) {
			return "its size is impossible"
		}
	}
	if change.Status == api.Renamed && (change.Old == nil || change.New == nil) {
		return "it is a rename with one side missing"
	}
	return ""
}

// respelled finds the new paths that are, on this file system, the very file
// that another change removes: README becoming readme on a Mac.
func (f *Folder) respelled(changes []api.Change) map[string]bool {
	leaving := map[string]string{}
	for _, change := range changes {
		if change.Status == api.Deleted || change.Status == api.Renamed {
			leaving[strings.ToLower(string(change.Source()))] = string(change.Source())
		}
	}
	same := map[string]bool{}
	for _, change := range changes {
		file := string(change.Path)
		if old, found := leaving[strings.ToLower(file)]; found && old != file && change.New != nil {
			before, _ := f.find(old)
			after, _ := f.find(file)
			same[file] = before.info != nil && after.info != nil && os.SameFile(before.info, after.info)
		}
	}
	return same
}

// caseAware is a folder in which the respelled paths are still free.
type caseAware struct {
	*Folder
	free map[string]bool
}

func (c caseAware) Stat(ctx context.Context, file string) (merge.Node, error) {
	if c.free[file] {
		return merge.Node{}, nil
	}
	return c.Folder.Stat(ctx, file)
}
