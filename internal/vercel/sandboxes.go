//go:build linux

package vercel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/adapter"
	"github.com/paddock-sandbox/paddock/internal/e2b"
)

const (
	defaultTimeout = 5 * time.Minute
	maxTimeout     = 365 * 24 * time.Hour
	memoryPerCPU   = 2 << 30
)

// notes are kept with a sandbox. Fields may be added, never changed.
type notes struct {
	// Policy is as the SDK is shown it, and nil for the server's default.
	Policy   object `json:"policy,omitempty"`
	Snapshot string `json:"snapshot,omitempty"`
}

type createRequest struct {
	ProjectID, Name, Image string
	Ports                  []int
	Source                 map[string]any
	Timeout                *int64
	Resources              struct{ VCPUs uint16 }
	Persistent             *bool
	NetworkPolicy          *policy
	Env, Tags              map[string]string
}

func duration(milliseconds int64) (time.Duration, error) {
	if milliseconds < 1 || milliseconds > maxTimeout.Milliseconds() {
		return 0, api.Errorf(api.Invalid, "a time of %d ms is out of range: it may be up to a year", milliseconds)
	}
	return time.Duration(milliseconds) * time.Millisecond, nil
}

// snapshot returns the id of the one to start from, if any.
func (r createRequest) snapshot(c *call) (string, error) {
	switch id, _ := r.Source["snapshotId"].(string); {
	case r.Source == nil:
		return "", nil
	case r.Source["type"] != "snapshot":
		return "", adapter.Refuse(fmt.Sprintf("a source of the type %.40q", r.Source["type"])).WithHint("Fetch it with a command.")
	case r.Image != "":
		return "", api.Errorf(api.Invalid, "give an image or a snapshot, not both")
	default:
		kept, err := findSnapshot(c, id)
		return kept.ID, err
	}
}

func create(c *call) (any, error) {
	var request createRequest
	if err := c.Read(&request); err != nil {
		return nil, err
	}
	switch {
	case len(request.Ports) > 0:
		return nil, adapter.Refuse("ports").WithHint("The SDK's domain() always names vercel.run.")
	case request.Name == "sessions" || request.Name == "snapshots":
		return nil, api.Errorf(api.Invalid, "a sandbox cannot be named %s", request.Name)
	}
	term, badTerm := duration(*cmp.Or(request.Timeout, new(defaultTimeout.Milliseconds())))
	snapshot, badSource := request.snapshot(c)
	reach, shown, badPolicy := request.NetworkPolicy.translate()
	if err := cmp.Or(badTerm, badSource, badPolicy); err != nil {
		return nil, err
	}
	id, err := c.Control.Place(c, e2b.Order{
		Foreign:  e2b.Foreign{Vendor: vendor, Name: request.Name, Notes: adapter.Encode(notes{shown, snapshot})},
		Template: cmp.Or(snapshot, request.Image), Env: request.Env, Labels: request.Tags, Reach: reach,
		Limits: api.Limits{CPUs: float64(request.Resources.VCPUs), MemoryBytes: int64(request.Resources.VCPUs) * memoryPerCPU},
		Term:   term, Ephemeral: request.Persistent != nil && !*request.Persistent,
	})
	if err != nil {
		return nil, err
	}
	if err = c.Load(id); err == nil {
		err = c.MakeDir(c.File("", workdir))
	}
	if err != nil {
		return nil, errors.Join(err, c.Control.Sandboxes.Remove(context.WithoutCancel(c), id, true))
	}
	return describe(c.Box), nil
}

// common is what a sandbox and its session both have.
func common(box e2b.Lent) object {
	out := object{
		"status": "running", "region": region, "cwd": workdir, "vcpus": box.Limits.CPUs, "memory": box.Limits.MemoryBytes >> 20,
		"createdAt": box.CreatedAt.UnixMilli(), "updatedAt": box.CreatedAt.UnixMilli(),
	}
	if box.Suspended() {
		out["status"] = "stopped"
	}
	if shown := adapter.Notes[notes](box).Policy; shown != nil {
		out["networkPolicy"] = shown
	}
	return out
}

func describeSandbox(box e2b.Lent) object {
	out := common(box)
	maps.Copy(out, object{
		"name": adapter.Name(box), "currentSessionId": box.ID, "persistent": !adapter.Ephemeral(box), "image": box.Image, "timeout": box.Tenancy.Lease.TermMS,
	})
	if len(box.Labels) > 0 {
		out["tags"] = box.Labels
	}
	return out
}

// describeSession gives a start and a timeout whose sum is the deadline, as the SDK takes it to be.
func describeSession(box e2b.Lent) object {
	out, lease := common(box), box.Tenancy.Lease
	started := box.CreatedAt.UnixMilli()
	maps.Copy(out, object{"id": box.ID, "requestedAt": started, "startedAt": started, "timeout": lease.Until.UnixMilli() - started})
	if snapshot := adapter.Notes[notes](box).Snapshot; snapshot != "" {
		out["sourceSnapshotId"] = snapshot
	}
	return out
}

func describe(box e2b.Lent) object {
	return object{"sandbox": describeSandbox(box), "session": describeSession(box), "routes": []object{}}
}

// reloaded describes the sandbox after a change, unless that failed.
func reloaded(c *call, failure error) (object, error) {
	if err := cmp.Or(failure, c.Load(c.Box.ID)); err != nil {
		return nil, err
	}
	return describe(c.Box), nil
}

func get(c *call) (any, error) {
	if c.Query("resume") != "true" || !c.Box.Suspended() {
		return describe(c.Box), nil
	}
	resumed, err := c.Control.Restart(c, c.Box)
	out, err := reloaded(c, err)
	if err == nil {
		out["resumed"] = resumed
	}
	return out, err
}

func list(c *call) (any, error) {
	name, value, byTag := strings.Cut(c.Query("tags"), ":")
	if given := c.R.URL.Query()["tags"]; len(given) > 1 || len(given) == 1 && !byTag {
		return nil, adapter.Refuse("a filter by other than one tag, as NAME:VALUE")
	}
	all, err := c.Control.LentTo(c, vendor)
	if err != nil {
		return nil, err
	}
	found := slices.DeleteFunc(all, func(box e2b.Lent) bool {
		got, has := box.Labels[name]
		return !strings.HasPrefix(adapter.Name(box), c.Query("namePrefix")) || byTag && (!has || got != value)
	})
	return page(c, "sandboxes", found, adapter.ByCreation, describeSandbox)
}

func update(c *call) (_ any, err error) {
	var request struct {
		NetworkPolicy *policy
		Tags          map[string]string
	}
	if err = c.Read(&request); err == nil && request.NetworkPolicy != nil {
		err = applyPolicy(c, request.NetworkPolicy)
	}
	if err == nil && request.Tags != nil {
		err = c.Control.SetLabels(c, c.Box, request.Tags)
	}
	return reloaded(c, err)
}

// asStopped describes a sandbox that is about to stop, for it may then be gone.
func asStopped(box e2b.Lent) object {
	whole, session := describeSandbox(box), describeSession(box)
	whole["status"], session["status"] = "stopped", "stopped"
	return object{"sandbox": whole, "session": session}
}

func stop(c *call) (any, error) { return asStopped(c.Box), c.Stop() }

func remove(c *call) (any, error) { return asStopped(c.Box), c.Remove() }

func extend(c *call) (any, error) {
	var request struct{ Duration int64 }
	if err := c.Read(&request); err != nil {
		return nil, err
	}
	more, err := duration(request.Duration)
	if err != nil {
		return nil, err
	}
	return reloaded(c, c.Control.Sandboxes.SetDeadline(c, c.Box.ID, min(time.Until(c.Box.Tenancy.Lease.Until)+more, maxTimeout)))
}
