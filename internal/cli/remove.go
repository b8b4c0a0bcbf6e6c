package cli

import (
	"context"

	"github.com/paddock-sandbox/paddock/api"
)

// removal is what --json says of each thing that was to be removed. One of the first four fields names it.
type removal struct {
	Sandbox  *string    `json:"sandbox,omitempty"`
	Secret   *string    `json:"secret,omitempty"`
	Schedule *string    `json:"schedule,omitempty"`
	Name     *string    `json:"name,omitempty"` // of an image or a volume
	Removed  bool       `json:"removed"`
	Error    *api.Error `json:"error,omitempty"`
}

func ofSandbox(ref string) removal  { return removal{Sandbox: &ref} }
func ofSecret(name string) removal  { return removal{Secret: &name} }
func ofSchedule(ref string) removal { return removal{Schedule: &ref} }
func ofName(name string) removal    { return removal{Name: &name} }

// removeEach goes on after a failure, as rm(1) does.
func (a *app) removeEach(ctx context.Context, names []string, of func(string) removal, remove func(context.Context, string) error) (outcome error) {
	removals := make([]removal, len(names))
	for i, name := range names {
		progress := a.startProgress("Removing " + name)
		err := remove(ctx, name)
		progress.done()
		removals[i] = of(name)
		if removals[i].Removed = err == nil; err != nil {
			a.report(err)
			removals[i].Error, outcome = api.AsError(err), exitStatus(statusFailed)
		}
	}
	if a.json {
		if err := a.printJSON(removals); err != nil {
			return err
		}
	}
	return outcome
}
