//go:build linux

// Package workspace is the daemon's side of a project's copy: the immutable
// bases that sandboxes share, and what each sandbox has changed in its own.
package workspace

import (
	"path"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// Copy is one sandbox's /workspace, as it lies on the host's disk.
type Copy struct {
	// SandboxID is the name under which the copy holds its bases.
	SandboxID string
	Spec      api.Workspace
	// BaseDir is the plain folder of Spec.Base.
	BaseDir string
	// Layers are the sandbox's own, topmost first. They are rooted at the guest's /.
	Layers []string
	// StateDir is a folder, out of the guest's reach, for what this package
	// remembers about the copy. It lives as long as the sandbox.
	StateDir string
}

// Open returns /workspace as the guest sees it. The last level is the base.
func (c Copy) Open() (*layer.Dir, error) {
	sources := make([]layer.Source, len(c.Layers))
	for i, dir := range c.Layers {
		sources[i] = layer.Source{Path: dir, Owner: api.DefaultUID}
	}
	base := layer.Source{Path: c.BaseDir, Owner: api.DefaultUID, Plain: true}
	return layer.OpenSubtree(sources, path.Base(api.WorkspaceDir), base)
}
