package console

import (
	"context"
	"slices"
	"sync"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/apply"
	"github.com/paddock-sandbox/paddock/internal/intake"
	"github.com/paddock-sandbox/paddock/internal/project"
)

// maxOpenReviews bounds what tabs that were closed leave behind.
const maxOpenReviews = 16

// reviews holds those that a page is showing, so that what is applied is what was read.
type reviews struct {
	mu   sync.Mutex
	open []intake.Request // oldest first
	// applying is held while a project's folder is planned for or written.
	applying sync.Mutex
}

func (r *reviews) add(request intake.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open = append(r.open[max(0, len(r.open)+1-maxOpenReviews):], request)
}

func (r *reviews) find(id string) (intake.Request, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, request := range r.open {
		if request.Review.ID == id {
			return request, nil
		}
	}
	return intake.Request{}, api.Errorf(api.NotFound, "this review has ended").WithHint("Refresh the changes, and read them again.")
}

func (r *reviews) forget(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open = slices.DeleteFunc(r.open, func(request intake.Request) bool { return request.Review.ID == id })
}

func (r *reviews) awaitApply() {
	r.applying.Lock()
	defer r.applying.Unlock()
}

func (c *console) countChanges(ctx context.Context, id string) (int, error) {
	changes, err := c.client.Changes(ctx, id)
	if err != nil {
		return 0, err
	}
	return len(changes.Files), nil
}

// shownReview is a review with the lines of each file, in the same order.
type shownReview struct {
	*api.Review
	Diffs []fileDiff `json:"diffs"`
	Notes []string   `json:"notes,omitempty"`
}

func (c *console) openReview(ctx context.Context, id string) (shown shownReview, err error) {
	sandbox, err := c.client.Inspect(ctx, id)
	if err != nil {
		return shown, err
	}
	if folder := folderOf(sandbox); folder != "" {
		if shown.Notes, err = c.recoverApplies(ctx, folder); err != nil {
			return shown, err
		}
	}
	if shown.Review, err = c.client.OpenReview(ctx, sandbox.ID, api.ReviewRequest{}); err != nil {
		return shown, err
	}
	if folder := folderOf(sandbox); folder != "" {
		if err := project.WarnOfGitFiles(ctx, folder, shown.Files); err != nil {
			shown.Notes = append(shown.Notes, "Which of these files your git runs is unknown: "+err.Error())
		}
	}
	patch, err := c.client.ReviewPatch(ctx, sandbox.ID, shown.ID, client.PatchOptions{OmitBinary: true})
	if err == nil {
		defer patch.Close()
		shown.Diffs, err = splitPatch(patch, shown.Files)
	}
	if err != nil {
		_ = c.client.CloseReview(context.WithoutCancel(ctx), sandbox.ID, shown.ID) // it would expire
		return shown, err
	}
	c.reviews.add(intake.Request{Sandbox: sandbox, Review: shown.Review})
	return shown, nil
}

func folderOf(sandbox *api.Sandbox) string {
	if sandbox.Workspace == nil {
		return ""
	}
	return string(sandbox.Workspace.Folder)
}

func (c *console) recoverApplies(ctx context.Context, folder string) (notes []string, err error) {
	recoveries, err := apply.Recover(ctx, folder, c.dirs, intake.DeliverTo(c.client))
	for _, recovery := range recoveries {
		if !recovery.Completed {
			notes = append(notes, "An apply in "+recovery.Folder+" was cut short, and has been undone. Its changes are still in the sandbox.")
		}
		for _, file := range recovery.Kept {
			notes = append(notes, file+" was edited since, and stays as it is.")
		}
	}
	return notes, err
}

func (c *console) closeReview(ctx context.Context, id string) (any, error) {
	request, err := c.reviews.find(id)
	if err != nil {
		return nil, nil
	}
	c.reviews.forget(id)
	return nil, c.client.CloseReview(ctx, request.Sandbox.ID, id)
}

type applyRequest struct {
	Conflicts api.Resolution `json:"conflicts"`
	// Leave holds the paths of changes that are to stay in the sandbox.
	Leave []api.Text `json:"leave"`
	// Plan names the one that the person has agreed to. Without it, nothing is changed.
	Plan string `json:"plan"`
}

type applyReply struct {
	intake.Report
	Plan string `json:"plan"`
}

// applyReview changes nothing if there is a conflict, or if the folder's own edits have made
// the plan another than was agreed to. That is in the reply, and not an error.
func (c *console) applyReview(ctx context.Context, id string, asked applyRequest) (*applyReply, error) {
	request, err := c.reviews.find(id)
	switch {
	case err != nil:
		return nil, err
	case !asked.Conflicts.Valid():
		return nil, api.Errorf(api.Invalid, "conflicts must be fail, markers, host or sandbox")
	case folderOf(request.Sandbox) == "":
		return nil, api.Errorf(api.Conflict, "this workspace was imported, and belongs to no folder here").
			WithHint("Take its changes with `paddock diff %s | git apply`.", request.Sandbox.ID)
	}
	request.Conflicts, request.Leave = asked.Conflicts, map[api.Text]bool{}
	for _, path := range asked.Leave {
		request.Leave[path] = true
	}
	c.reviews.applying.Lock()
	defer c.reviews.applying.Unlock()
	if err := ctx.Err(); err != nil {
		return nil, err // the console may have closed meanwhile
	}
	folder, err := apply.Open(folderOf(request.Sandbox), c.dirs)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	proposal, err := intake.Propose(ctx, c.client, folder, request)
	if err != nil {
		return nil, err
	}
	plan := proposal.Digest()
	if asked.Plan == plan && len(proposal.Conflicts) == 0 {
		err = proposal.Apply(ctx, nil)
	}
	if proposal.Applied || api.IsKind(err, api.Unavailable) {
		c.reviews.forget(id) // so that the page cannot close a review that a recovery needs
	}
	return &applyReply{proposal.Report, plan}, err
}
