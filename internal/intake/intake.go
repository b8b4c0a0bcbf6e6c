// Package intake takes a review from the daemon into its project's folder. The command
// line and the console both go through it, so they warn, merge and refuse alike.
package intake

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/apply"
	"github.com/paddock-sandbox/paddock/internal/project"
)

// Report says what an apply would do, or has done.
type Report struct {
	Sandbox string   `json:"sandbox"`
	Folder  api.Text `json:"folder"`
	// Applied is false if Files is only what would have been done.
	Applied   bool               `json:"applied"`
	Files     []api.MergedFile   `json:"files"`
	Conflicts []api.FileConflict `json:"conflicts"`
	Skipped   []api.Text         `json:"skipped"`
	Warnings  []FileWarning      `json:"warnings"`
}

// FileWarning says how a change could act on the host once it is applied.
type FileWarning struct {
	Path    api.Text `json:"path"`
	Warning string   `json:"warning"`
}

// Request names the changes to take.
type Request struct {
	Sandbox *api.Sandbox
	// Review gets the warnings that only this machine can give.
	Review    *api.Review
	Conflicts api.Resolution
	// Leave holds the paths of changes that are to stay in the sandbox.
	Leave map[api.Text]bool
}

// Proposal is an apply that has been planned. Nothing is written until Apply.
type Proposal struct {
	Report
	// GitUnknown says why the files that the host's git runs could not be pointed out.
	GitUnknown error

	client  *client.Client
	folder  *apply.Folder
	plan    *apply.Plan
	receipt apply.Receipt
}

// Propose merges a review with what the folder has now.
func Propose(ctx context.Context, c *client.Client, folder *apply.Folder, request Request) (*Proposal, error) {
	sandbox, review := request.Sandbox, request.Review
	if err := c.CheckApply(sandbox.Workspace); err != nil {
		return nil, err
	}
	p := &Proposal{client: c, folder: folder, receipt: apply.Receipt{Sandbox: sandbox.ID, Review: review.ID}}
	p.Report = Report{Sandbox: sandbox.ID, Folder: sandbox.Workspace.Folder, Warnings: []FileWarning{}}
	p.GitUnknown = project.WarnOfGitFiles(ctx, string(p.Folder), review.Files)
	var chosen []api.Change
	for _, change := range review.Files {
		if request.Leave[change.Path] {
			p.receipt.Except = append(p.receipt.Except, change.Path)
			continue
		}
		if chosen = append(chosen, change); change.Warning != "" {
			p.Warnings = append(p.Warnings, FileWarning{change.Path, change.Warning})
		}
	}
	fetch := func(ctx context.Context, versions []*api.FileVersion) (io.ReadCloser, error) {
		return c.ReviewContent(ctx, sandbox.ID, review.ID, versions)
	}
	var err error
	if p.plan, err = folder.Plan(ctx, chosen, fetch, request.Conflicts); err != nil {
		return nil, err
	}
	p.receipt.Except = append(p.receipt.Except, p.plan.Skipped...)
	p.Files = p.plan.Files()
	p.Conflicts = append([]api.FileConflict{}, p.plan.Conflicts...)
	p.Skipped = append([]api.Text{}, p.plan.Skipped...)
	return p, nil
}

// Digest is the same for two proposals only if they say the same, and turn the same versions into the same.
func (p *Proposal) Digest() string {
	versions := map[string][2]*api.FileVersion{}
	for _, action := range slices.Concat(p.plan.Removals, p.plan.Writes) {
		versions[fmt.Sprintf("%q", action.Path)] = [2]*api.FileVersion{action.Before, action.After}
	}
	data, _ := json.Marshal([]any{p.Files, p.Skipped, p.Warnings, versions}) // these are plain values
	return fmt.Sprintf("%x", sha256.Sum256(data))
}

// Size is how much Apply will write.
func (p *Proposal) Size() (files, bytes int64) {
	for _, write := range p.plan.Writes {
		bytes += write.After.Size
	}
	return int64(len(p.plan.Writes)), bytes
}

// Apply makes all of the changes or none. Progress may be nil. After an error of
// kind api.Unavailable, leave the review open: the next recovery needs it.
func (p *Proposal) Apply(ctx context.Context, progress func(files, bytes int64)) error {
	err := p.folder.Apply(ctx, p.plan, apply.Options{Receipt: p.receipt, Deliver: DeliverTo(p.client), Progress: progress})
	p.Applied = err == nil
	return err
}

// DeliverTo returns what tells c's daemon that a review has been applied.
func DeliverTo(c *client.Client) func(context.Context, apply.Receipt) error {
	return func(ctx context.Context, receipt apply.Receipt) error {
		return c.AcceptReview(ctx, receipt.Sandbox, receipt.Review, api.AcceptRequest{Except: receipt.Except})
	}
}
