//go:build linux

package workspace

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	commitRecordName    = "commits.json"
	commitRecordVersion = 1
)

type storedCommitRecord struct {
	Version int `json:"version"`
	api.CommitRecord
}

// HasNewCommits reports whether the guest has commits or stashes that were
// neither copied in, synced in nor taken as a branch. It runs no git.
func (c Copy) HasNewCommits() (bool, error) {
	commits, err := c.Commits()
	return len(commits.Unapplied) > 0, err
}

// Commits compares the guest's refs with what the host is known to have.
func (c Copy) Commits() (commits api.Commits, err error) {
	if commits.Record, err = c.commitRecord(); err != nil {
		return commits, err
	}
	var repositories []api.Repository
	if err := readBaseJSON(filepath.Join(filepath.Dir(c.BaseDir), baseRepositoriesName), &repositories); err != nil {
		return commits, err
	}
	if i := slices.IndexFunc(repositories, func(r api.Repository) bool { return r.Path == "" }); i >= 0 {
		commits.Copied = &repositories[i]
	} else {
		repositories = append(repositories, api.Repository{}) // the guest may have made one
	}
	for _, repository := range repositories {
		refs, err := c.unappliedRefs(repository, commits.Record.Known)
		if err != nil {
			return commits, err
		}
		commits.Unapplied = append(commits.Unapplied, refs...)
	}
	return commits, nil
}

func (c Copy) unappliedRefs(repository api.Repository, known []string) ([]api.GitRef, error) {
	gitDir := path.Join(string(repository.Path), ".git")
	refs, err := c.guestRefs(gitDir)
	if errors.Is(err, errUnreadableRefs) {
		refs = map[string]string{"(refs that only git can read)": ""}
	} else if err != nil {
		return nil, err
	}
	hasID := map[string]bool{}
	for _, id := range known {
		hasID[id] = true
	}
	for _, ref := range repository.Refs {
		hasID[ref.ID] = true
	}
	var unapplied []api.GitRef
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		id := refs[name]
		if hasID[id] || c.wasPacked(repository, id) {
			continue
		}
		if repository.Path != "" {
			name = string(repository.Path) + ":" + name
		}
		unapplied = append(unapplied, api.GitRef{Name: api.Text(name), ID: id})
	}
	return unapplied, nil
}

// Branches returns the part of the record that Export leaves out, since it describes the host's repository.
func (c Copy) Branches() (api.CommitRecord, error) {
	record, err := c.commitRecord()
	return api.CommitRecord{Branches: record.Branches, Followed: record.Followed}, err
}

func (c Copy) commitRecord() (api.CommitRecord, error) {
	stored := storedCommitRecord{Version: commitRecordVersion}
	err := readBaseJSON(filepath.Join(c.StateDir, commitRecordName), &stored)
	if errors.Is(err, fs.ErrNotExist) {
		return api.CommitRecord{}, nil
	}
	if err == nil && stored.Version != commitRecordVersion {
		err = api.Errorf(api.Unsupported, "a newer Paddock wrote the record of this sandbox's commits").WithHint("Upgrade Paddock.")
	}
	return stored.CommitRecord, err
}

// RecordCommits adds to what has passed between the guest's repository and the host's.
func (c Copy) RecordCommits(added api.CommitRecord) error {
	record, err := c.commitRecord()
	if err != nil {
		return err
	}
	record.Known = slices.Compact(slices.Sorted(slices.Values(append(record.Known, added.Known...))))
	if record.Origins == nil {
		record.Origins = map[string]string{}
	}
	maps.Copy(record.Origins, added.Origins)
	for _, branch := range added.Branches {
		record.Branches = append(slices.DeleteFunc(record.Branches, func(b api.GitRef) bool { return b.Name == branch.Name }), branch)
	}
	if added.Followed != nil {
		record.Followed = added.Followed
	}
	file := filepath.Join(c.StateDir, commitRecordName)
	if err := writeBaseJSON(file+".new", storedCommitRecord{commitRecordVersion, record}); err != nil {
		return err
	}
	if err := syncPath(file + ".new"); err != nil {
		return err
	}
	return os.Rename(file+".new", file)
}
