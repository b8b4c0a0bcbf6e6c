//go:build linux

package sandbox

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/saved"
	"github.com/paddock-sandbox/paddock/internal/snapfile"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

// exported is the first item of a snapshot file. Its layers follow, topmost first,
// then its workspace if it has one, then the files of its memory.
//
// It is not a record, so that a field added there cannot be set by a hostile file:
// there is no way to spell a host path, a network rule or a secret here.
type exported struct {
	Name      string    `json:"name"`
	CreatedAt time.Time `json:"created_at"`
	Isolation string    `json:"isolation"`
	Image     string    `json:"image"`
	// ImageDigest is empty for the host image.
	ImageDigest string `json:"image_digest,omitempty"`
	// Limits are those that were asked for, and Processes the one that the kernel was booted with.
	Limits    api.Limits         `json:"limits"`
	Processes int                `json:"processes"`
	Env       []api.Text         `json:"env,omitempty"`
	Layers    int                `json:"layers"`
	Workspace *exportedWorkspace `json:"workspace,omitempty"`
	// HadMounts says that it had shares or volumes, which are not in the file.
	HadMounts   bool     `json:"had_mounts,omitempty"`
	MemoryFiles []string `json:"memory_files,omitempty"`
	AgentToken  string   `json:"agent_token,omitempty"`
}

type exportedWorkspace struct {
	Workdir api.Text `json:"workdir,omitempty"`
	Exclude []string `json:"exclude,omitempty"`
}

// ExportSnapshot writes a snapshot as one file. It writes nothing unless the snapshot is there and whole.
func (m *Manager) ExportSnapshot(ctx context.Context, name string, filesOnly bool, to io.Writer) error {
	s, done, err := m.useSnapshot(name)
	if err != nil {
		return err
	}
	defer done()
	head, err := s.exportedHead(filesOnly)
	if err != nil {
		return err
	}
	if head.HadMounts {
		notify(ctx, "the file will have none of the snapshot's shares or volumes, nor any processes, which cannot run without them")
	}
	w, err := snapfile.NewWriter(ctx, to)
	if err != nil {
		return err
	}
	if err := w.Value(head); err != nil {
		return err
	}
	for _, source := range ownSources(m.Layers.Dirs(s.Record.Pinned)) {
		if err := w.Layer(source); err != nil {
			return err
		}
	}
	if err := m.exportWorkspace(w, s); err != nil {
		return err
	}
	for _, file := range head.MemoryFiles {
		if err := w.File(filepath.Join(s.dir, memoryFolder, file)); err != nil {
			return err
		}
	}
	return w.Finish()
}

func (s *snapshot) exportedHead(filesOnly bool) (exported, error) {
	rec := s.Record
	head := exported{
		Name: s.name, CreatedAt: s.CreatedAt, Isolation: rec.Isolation, Image: rec.ImageName, ImageDigest: rec.Image.Digest,
		Limits: rec.Asked, Processes: rec.Limits.Processes, Env: rec.Env, Layers: len(rec.Pinned),
		HadMounts: len(rec.Shares)+len(rec.Volumes) > 0,
	}
	if rec.hasCopy() {
		head.Workspace = &exportedWorkspace{Workdir: rec.Workspace.Workdir, Exclude: rec.Workspace.Exclude}
	}
	// Memory cannot be restored without the mounts that it had.
	if !rec.Memory || filesOnly || head.HadMounts {
		return head, nil
	}
	memory := filepath.Join(s.dir, memoryFolder)
	if err := saved.Verify(memory); err != nil {
		return head, api.AsError(err).WithHint("Its files can still be exported, with --files-only.")
	}
	files, err := os.ReadDir(memory)
	for _, file := range files {
		if file.Name() != saved.ManifestName {
			head.MemoryFiles = append(head.MemoryFiles, file.Name())
		}
	}
	head.AgentToken = rec.SavedToken
	return head, err
}

func (m *Manager) exportWorkspace(w *snapfile.Writer, s *snapshot) error {
	if !s.Record.hasCopy() {
		return nil
	}
	base, err := m.Bases.Hold(s.Record.Workspace.Base, s.id)
	if err != nil {
		return err
	}
	return workspace.Copy{BaseDir: base, StateDir: filepath.Join(s.dir, workspaceFolder)}.Export(w)
}
