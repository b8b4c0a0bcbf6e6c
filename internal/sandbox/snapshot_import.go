//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/saved"
	"github.com/paddock-sandbox/paddock/internal/snapfile"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

const (
	maxImportedLayers = 256
	maxMemoryFiles    = 16
	maxImportedText   = 512
)

var (
	memoryFileName = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{0,63}$`)
	fullDigest     = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
)

// ImportSnapshot makes a snapshot from a hostile file. Nothing can see it until the
// whole file has been read and checked, and after a failure nothing is left.
func (m *Manager) ImportSnapshot(ctx context.Context, request api.ImportSnapshotRequest, from io.Reader) (result api.ImportedSnapshot, err error) {
	limit, err := m.importLimit(request.MaxBytes)
	if err != nil {
		return result, err
	}
	r, err := snapfile.NewReader(ctx, from, limit)
	if err != nil {
		return result, err
	}
	defer r.Close()
	var head exported
	if _, err := r.Value(&head); err != nil {
		return result, err
	}
	name := cmp.Or(request.Name, head.Name)
	if err := cmp.Or(head.check(), m.checkImportedName(name, request)); err != nil {
		return result, err
	}
	plan, err := m.planImport(ctx, head, request)
	if err != nil {
		return result, err
	}
	s, err := m.newSnapshot()
	if err != nil {
		return result, err
	}
	s.Record, s.CreatedAt = plan, head.CreatedAt
	if err = m.unpackSnapshot(r, head, s); err == nil {
		result.Notices, err = m.adoptMemory(head, s, request.FilesOnly)
	}
	if err = cmp.Or(err, m.checkImage(plan)); err != nil {
		return result, errors.Join(err, m.discard(s))
	}
	if plan.Asked != head.Limits {
		result.Notices = append(result.Notices, "its limits above the defaults were dropped; give them to `paddock create`")
	}
	if err := m.keep(ctx, s, name); err != nil {
		return result, err
	}
	result.Snapshot = s.describe()
	return result, nil
}

func (m *Manager) importLimit(asked int64) (int64, error) {
	if asked < 0 {
		return 0, api.Errorf(api.Invalid, "a size limit cannot be negative")
	}
	var disk unix.Statfs_t
	err := unix.Statfs(m.Dirs.Data, &disk)
	return cmp.Or(asked, int64(disk.Bavail)*disk.Bsize/2), err
}

func (e exported) check() error {
	badFile := func(name string) bool { return !memoryFileName.MatchString(name) || name == saved.ManifestName }
	switch {
	case len(e.Name+e.Isolation+e.Image+e.AgentToken) > maxImportedText, e.Layers < 0, e.Layers > maxImportedLayers,
		len(e.MemoryFiles) > maxMemoryFiles, slices.ContainsFunc(e.MemoryFiles, badFile),
		e.ImageDigest == "" && e.Image != api.HostImage,
		e.ImageDigest != "" && (e.Image == api.HostImage || !fullDigest.MatchString(e.ImageDigest)):
		return snapfile.Damaged("its description is not that of a snapshot")
	}
	return nil
}

// checkImportedName keeps a file from choosing to stand in for an image of the user's.
func (m *Manager) checkImportedName(name string, request api.ImportSnapshotRequest) error {
	err := m.checkSnapshotName(name)
	if err == nil && request.Name == "" && m.Images.Has(name) {
		err = api.Errorf(api.Conflict, "there is already an image named %q", name)
	}
	if err != nil && request.Name == "" {
		return api.AsError(err).WithHint("Give another name after the file's.")
	}
	return err
}

// planImport puts what the file asks for through the checks of any new sandbox. The
// image is this installation's own, and is never pulled on a file's word.
func (m *Manager) planImport(ctx context.Context, head exported, request api.ImportSnapshotRequest) (record, error) {
	create := api.CreateRequest{Isolation: head.Isolation, Env: head.Env}
	if w := head.Workspace; w != nil {
		// A pattern that takes files back in could make a sync send what the user's rules keep out.
		exclude := slices.DeleteFunc(w.Exclude, func(pattern string) bool { return strings.Contains(pattern, "!") })
		create.Workspace = &api.Workspace{Folder: request.Folder, Workdir: w.Workdir, Exclude: exclude}
	} else if request.Folder != "" {
		return record{}, api.Errorf(api.Invalid, "the snapshot has no workspace").WithHint("Leave out --workspace.")
	}
	plan, err := m.planRequest(create)
	if err != nil {
		return plan, err
	}
	plan.Asked = withinDefaults(head.Limits, plan.Limits)
	plan.Limits.Processes, plan.Created = head.Processes, true
	if head.ImageDigest != "" && !m.Images.Has(head.ImageDigest) {
		return plan, api.Errorf(api.NotFound, "the snapshot needs the image %q (%s), which is not here", head.Image, head.ImageDigest).
			WithHint("Pull that image, or bring it with `paddock image export` and `paddock image import`.")
	}
	plan.ImageName = head.Image
	if plan.Image, err = m.rootOf(ctx, head.ImageDigest, request.HostTools); err != nil {
		return plan, err
	}
	plan.TrustLayer, err = m.networks.authority.Layer(plan.Image) // a guest that is restored keeps the one on record
	return plan, err
}

// withinDefaults drops each limit that would give a file more of this host than any sandbox gets.
func withinDefaults(asked, defaults api.Limits) api.Limits {
	return api.Limits{
		CPUs: upTo(asked.CPUs, defaults.CPUs), MemoryBytes: upTo(asked.MemoryBytes, defaults.MemoryBytes),
		DiskBytes: upTo(asked.DiskBytes, defaults.DiskBytes), Processes: upTo(asked.Processes, defaults.Processes),
		TimeoutMS: max(asked.TimeoutMS, 0),
	}
}

func upTo[N int | int64 | float64](value, most N) N {
	if value < 0 || value > most {
		return 0
	}
	return value
}

// unpackSnapshot reads the rest of the file. The caller discards s after a failure.
func (m *Manager) unpackSnapshot(r *snapfile.Reader, head exported, s *snapshot) (err error) {
	if err := m.unpackLayers(r, head.Layers, s); err != nil {
		return err
	}
	var base *workspace.ImportedBase
	if head.Workspace != nil {
		if base, err = m.Bases.Import(r, filepath.Join(s.dir, workspaceFolder)); err != nil {
			return err
		}
		defer base.Discard()
	}
	memory := filepath.Join(s.dir, memoryFolder)
	if err := os.Mkdir(memory, 0o700); err != nil {
		return err
	}
	for _, name := range head.MemoryFiles {
		if _, err := r.File(filepath.Join(memory, name)); err != nil {
			return err
		}
	}
	if err := r.Finish(); err != nil || base == nil {
		return err
	}
	s.Record.Workspace.Base, err = base.Publish(s.id)
	return err
}

// unpackLayers works in the snapshot's folder, which the next daemon would clear up.
func (m *Manager) unpackLayers(r *snapfile.Reader, count int, s *snapshot) error {
	for range count {
		s.Record.Pinned = append(s.Record.Pinned, saved.NewID())
	}
	if err := m.Layers.Hold(s.id, s.Record.Pinned...); err != nil {
		return err
	}
	for _, id := range s.Record.Pinned {
		staged := ownSources([]string{filepath.Join(s.dir, id)})[0]
		if err := r.Layer(staged); err != nil {
			return err
		}
		if err := os.Rename(staged.Path, m.Layers.Dir(id)); err != nil {
			return err
		}
	}
	return nil
}

// adoptMemory keeps the memory that was unpacked if it can run here, and says what was left behind.
func (m *Manager) adoptMemory(head exported, s *snapshot, filesOnly bool) (notices []string, err error) {
	memory := filepath.Join(s.dir, memoryFolder)
	if head.HadMounts {
		notices = append(notices, "its shares and volumes stayed behind, and so did any processes, which cannot run without them")
	}
	keeper, canKeep := m.Drivers[s.Record.Isolation].(driver.Keeper)
	switch {
	case len(head.MemoryFiles) == 0 || head.HadMounts || filesOnly:
		return notices, os.RemoveAll(memory)
	case !canKeep:
		return append(notices, "it has its files but not its processes, since its tier takes no memory from a file"), os.RemoveAll(memory)
	}
	err = keeper.AdoptMemory(memory, m.AgentProgram, s.Record.Image)
	if errors.Is(err, driver.ErrIncompatible) {
		return append(notices, "it has its files but not its processes, since "+err.Error()), os.RemoveAll(memory)
	}
	if err == nil {
		err = saved.Seal(memory)
	}
	s.Record.Memory, s.Record.SavedToken, s.MemoryBytes = true, head.AgentToken, folderBytes(memory)
	return notices, err
}
