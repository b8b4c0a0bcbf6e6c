package cli

import (
	"context"
	"encoding/json"

	"github.com/paddock-sandbox/paddock/api"
)

// runReport is what `run --json` prints.
type runReport struct {
	Sandbox string `json:"id"`
	Process string `json:"process,omitempty"` // of a detached command
	Status  int    `json:"status"`
	Kept    bool   `json:"kept"`
	// Blocked lists what the network refused.
	Blocked []api.NetBlocked `json:"blocked,omitempty"`
}

// conclude decides what becomes of the sandbox. A failure here is reported, but
// does not replace the status of a command that has run.
func (j *job) conclude(ctx context.Context, outcome runReport) {
	// One Ctrl-C more than the command needed should not leave a sandbox behind.
	_, stopCatching := catchInterrupt(ctx)
	defer func() { _ = stopCatching() }()
	outcome.Blocked = j.reportBlocked(ctx)
	j.saveAgentState(ctx)
	var err error
	if outcome.Kept, err = j.keepOrRemove(ctx); err != nil {
		j.report(err)
		_, err := j.client.Inspect(ctx, j.sandbox.ID)
		if outcome.Kept = !api.IsKind(err, api.NotFound); outcome.Kept {
			j.sayf("kept sandbox %s, since it may hold work", nameOrID(j.sandbox))
		}
	}
	if j.json {
		// Stdout is the command's.
		_ = json.NewEncoder(j.stderr).Encode(outcome)
	}
}

// keepOrRemove removes a sandbox only on request, or when it is known to hold no work.
func (j *job) keepOrRemove(ctx context.Context) (kept bool, err error) {
	id := j.sandbox.ID
	if j.remove {
		return false, j.client.Remove(ctx, id, true)
	}
	hasCopy := j.sandbox.Workspace != nil && j.sandbox.Workspace.Base != ""
	wanted := j.sandbox.Name != "" || j.reuse
	if !hasCopy && !wanted {
		return false, j.client.Remove(ctx, id, false)
	}
	// Stopping comes first, so that no stray process writes after the changes are counted.
	if j.sandbox.Name == "" && !j.wasRunning {
		if _, err := j.client.Stop(ctx, id); err != nil {
			return true, err
		}
	}
	if hasCopy {
		if changed, err := j.summarizeChanges(ctx, j.sandbox); changed || err != nil {
			return true, err
		}
	}
	if wanted {
		return true, nil
	}
	return false, j.client.Remove(ctx, id, false)
}
