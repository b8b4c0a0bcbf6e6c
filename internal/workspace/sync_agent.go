//go:build linux

package workspace

import (
	"context"
	"io"
	"os"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
)

const (
	// maxArgumentBytes keeps a command line well within what the guest allows.
	maxArgumentBytes  = 64 << 10
	maxComplaintBytes = 1 << 10
	removeTimeout     = 2 * time.Minute
)

// AgentWriter is the Writer that goes through a guest's agent, as its default user.
type AgentWriter struct{ Agent *guestclient.Client }

// Unpack implements Writer.
func (w AgentWriter) Unpack(ctx context.Context, archive io.Reader) error {
	_, err := w.Agent.WriteTar(ctx, api.ArchiveRequest{Path: api.WorkspaceDir}, archive)
	return err
}

// Remove implements Writer.
func (w AgentWriter) Remove(ctx context.Context, files, folders []string) error {
	for _, batch := range batches(files) {
		complaint, err := w.run(ctx, append([]string{"rm", "-f", "--"}, batch...))
		if err != nil {
			return err
		}
		if complaint != "" {
			return api.Errorf(api.Conflict, "%s", complaint)
		}
	}
	for _, batch := range batches(folders) {
		// It complains of the folders that are not empty, which are meant to stay.
		if _, err := w.run(ctx, append([]string{"rmdir", "--"}, batch...)); err != nil {
			return err
		}
	}
	return nil
}

func batches(arguments []string) (all [][]string) {
	start, size := 0, 0
	for i, argument := range arguments {
		if size += len(argument) + 1; size > maxArgumentBytes || i == len(arguments)-1 {
			all, start, size = append(all, arguments[start:i+1]), i+1, 0
		}
	}
	return all
}

// run returns what the command said if it failed.
func (w AgentWriter) run(ctx context.Context, argv []string) (complaint string, err error) {
	ctx, cancel := context.WithTimeout(ctx, removeTimeout)
	defer cancel()
	var stderr headWriter
	exit, err := w.Agent.Run(ctx, api.Command{Argv: api.Texts(argv), Workdir: api.WorkspaceDir}, guestclient.Streams{Stderr: &stderr})
	if err != nil || exit.Status == 0 {
		return "", err
	}
	if exit.Status == api.StatusNotFound {
		return "", api.Errorf(api.Unsupported, "files cannot be deleted in the sandbox: its image has no %s", argv[0]).
			WithHint("Use a new sandbox, or an image that has one.")
	}
	return strings.TrimSpace(argv[0] + " failed: " + exit.Reason + string(stderr)), nil
}

// headWriter keeps the start of what is written to it.
type headWriter []byte

func (h *headWriter) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), maxComplaintBytes-len(*h))]...)
	return len(p), nil
}

// Borrow holds a base for the length of a sync. The hold is in the sandbox's
// name, so if the daemon dies meanwhile, it ends when the sandbox is removed.
func (b *Bases) Borrow(id string, c Copy) (dir string, giveBack func(), err error) {
	dir, err = b.Hold(id, c.SandboxID)
	return dir, func() {
		if id == c.Spec.Base {
			return
		}
		b.mu.Lock()
		if base := b.bases[id]; base != nil && os.Remove(b.path("holds", id+"."+c.SandboxID)) == nil {
			delete(base.owners, c.SandboxID)
		}
		b.mu.Unlock()
		_ = b.collect() // what it fails to free, the next collection will
	}, err
}
