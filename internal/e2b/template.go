//go:build linux

package e2b

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/saved"
)

const (
	// storedPrefix begins the daemon's names for the teams' images, snapshots and volumes.
	storedPrefix = "e2b-"
	imagePrefix  = storedPrefix + "team/"
	defaultTag   = "default"
	// keptUntagged is how many builds without a tag a template keeps, to be named by their ids.
	keptUntagged = 4
	maxTags      = 100
)

// The states of a build.
const (
	waiting  = "waiting"
	building = "building"
	ready    = "ready"
	failed   = "error"
)

var tagPattern = regexp.MustCompile(`^[a-zA-Z0-9_.-]{1,128}$`)

// source is an image or a snapshot, by the daemon's name for it.
type source struct {
	Name     string `json:"name"`
	Snapshot bool   `json:"snapshot,omitempty"`
}

// template is a name for builds. To E2B, snapshots are builds too.
type template struct {
	ID        string                `json:"id"`
	Name      string                `json:"name,omitempty"`
	Snapshot  bool                  `json:"snapshot,omitempty"`
	CreatedAt time.Time             `json:"created_at"`
	Builds    []*version            `json:"builds"` // oldest first
	Tags      map[string]assignment `json:"tags"`
}

type assignment struct {
	Build string    `json:"build"`
	At    time.Time `json:"at"`
}

// version is one build of a template.
type version struct {
	ID        string     `json:"id"`
	Source    source     `json:"source"`
	Status    string     `json:"status"`
	Limits    api.Limits `json:"limits,omitzero"`
	CreatedAt time.Time  `json:"created_at"`
	UpdatedAt time.Time  `json:"updated_at"`
	// Tags are given to it once it is ready.
	Tags []string `json:"tags"`
	// Sandbox is the id of the one that a snapshot was taken from.
	Sandbox string `json:"sandbox,omitempty"`
	// Node is the one that makes it, in a cluster.
	Node string `json:"node,omitempty"`
	// Reason and Step say why and where it failed.
	Reason string `json:"reason,omitempty"`
	Step   string `json:"step,omitempty"`
}

// newVersion has an id in the form of a UUID, which Python's SDK insists on.
func newVersion(status string, tags []string) *version {
	var id [16]byte
	_, _ = rand.Read(id[:]) // it cannot fail
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	now := time.Now().UTC()
	return &version{ID: fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:]), Status: status, Tags: tags, CreatedAt: now, UpdatedAt: now}
}

// splitName reads [TEAM/]NAME[:TAG]. Another team's name stays in, and so matches nothing.
func splitName(team, ref string) (name, tag string) {
	name, tag, _ = strings.Cut(strings.TrimPrefix(ref, team+"/"), ":")
	return strings.ToLower(name), tag
}

func checkNames(name string, tags []string) error {
	if !tagPattern.MatchString(name) {
		return api.Errorf(api.Invalid, "%.200q cannot be a template's name", name).WithHint("Use up to 128 letters, digits, dots, dashes and underscores.")
	}
	if len(tags) > maxTags || slices.ContainsFunc(tags, func(tag string) bool { return !tagPattern.MatchString(tag) }) {
		return api.Errorf(api.Invalid, "give up to %d tags, each of up to 128 letters, digits, dots, dashes and underscores", maxTags)
	}
	return nil
}

func noTemplate(ref string) *api.Error {
	return api.Errorf(api.NotFound, "template %.300q was not found", ref)
}

// template finds one by its id or its name, whatever tag follows.
func (h *holdings) template(team, ref string) (*template, error) {
	name, _ := splitName(team, ref)
	if found := first(h.Templates, func(t *template) bool { return name != "" && (t.ID == name || t.Name == name) }); found != nil {
		return found, nil
	}
	return nil, noTemplate(ref)
}

func (t *template) build(id string) *version {
	return first(t.Builds, func(v *version) bool { return v.ID == id })
}

// tagged finds the ready build that a name with a tag or a build's id stands for.
func (h *holdings) tagged(team, ref string) (*template, *version, error) {
	t, err := h.template(team, ref)
	if err != nil {
		return nil, nil, err
	}
	_, tag := splitName(team, ref)
	if v := cmp.Or(t.build(t.Tags[cmp.Or(tag, defaultTag)].Build), t.build(tag)); v != nil && v.Status == ready {
		return t, v, nil
	}
	return t, nil, api.Errorf(api.NotFound, "template %s has no finished build with the tag %.130q", cmp.Or(t.Name, t.ID), cmp.Or(tag, defaultTag))
}

// addVersion makes the template too, if there is none of that name.
func (h *holdings) addVersion(team, name string, v *version) (*template, error) {
	t, err := h.template(team, name)
	if err != nil {
		t = &template{ID: saved.NewID(), Name: name, Snapshot: v.Source.Snapshot, CreatedAt: v.CreatedAt, Tags: map[string]assignment{}}
		h.Templates = append(h.Templates, t)
	}
	if t.Snapshot != v.Source.Snapshot {
		return nil, api.Errorf(api.Conflict, "a snapshot and a built template cannot both be named %s", name)
	}
	t.Builds = append(t.Builds, v)
	return t, nil
}

func (t *template) assign(v *version, tags []string) {
	for _, tag := range tags {
		t.Tags[tag] = assignment{v.ID, time.Now().UTC()}
	}
}

// finish records how a build ended. One that was deleted meanwhile is garbage again.
func (h *holdings) finish(team, templateID string, made *version, step string, failure error) {
	t, err := h.template(team, templateID)
	if err != nil || t.build(made.ID) == nil {
		h.Garbage = append(h.Garbage, made.Source)
		return
	}
	v := t.build(made.ID)
	if v.UpdatedAt = time.Now().UTC(); failure != nil {
		v.Status, v.Step, v.Reason = failed, step, fmt.Sprintf("%.8000s", describeError(failure).Message)
		return
	}
	v.Status = ready
	t.assign(v, v.Tags)
}

// trim lets go of the builds that no tag leads to, but for the latest few of a built template.
func (h *holdings) trim() {
	for _, t := range h.Templates {
		spare := keptUntagged
		if t.Snapshot {
			spare = 0
		}
		tags := slices.Collect(maps.Values(t.Tags))
		for _, v := range slices.Backward(slices.Clone(t.Builds)) {
			if v.Status == building || slices.ContainsFunc(tags, func(a assignment) bool { return a.Build == v.ID }) {
				continue
			}
			if spare--; spare < 0 && (v.Status != waiting || time.Since(v.CreatedAt) > time.Hour) {
				t.Builds, h.Garbage = without(t.Builds, v), append(h.Garbage, v.Source)
			}
		}
	}
	h.Templates = slices.DeleteFunc(h.Templates, func(t *template) bool { return len(t.Builds) == 0 })
}

// changeTemplates is catalog.change, after which it frees what it can.
func (s *Server) changeTemplates(team string, edit func(*holdings) error) error {
	err := s.catalog.change(team, func(h *holdings) error {
		defer h.trim()
		return edit(h)
	})
	if err != nil {
		return err
	}
	var freed []source
	for _, garbage := range s.catalog.of(team).Garbage {
		if s.free(garbage) {
			freed = append(freed, garbage)
		}
	}
	return s.catalog.change(team, func(h *holdings) error {
		h.Garbage = slices.DeleteFunc(h.Garbage, func(garbage source) bool { return slices.Contains(freed, garbage) })
		return nil
	})
}

// free reports false for an image that a sandbox still has, which is tried again at the next change.
func (s *Server) free(garbage source) bool {
	if s.Cluster != nil && s.Cluster.Withdraw(s.alive, garbage.Name, garbage.Snapshot) != nil {
		return false
	}
	var err error
	if ctx := context.WithoutCancel(s.alive); garbage.Snapshot {
		err = s.Sandboxes.RemoveSnapshot(ctx, garbage.Name)
	} else {
		err = s.Sandboxes.Images.Remove(garbage.Name)
		s.Sandboxes.SweepTemplates(ctx)
	}
	if err == nil || api.IsKind(err, api.NotFound) {
		return true
	}
	if !api.IsKind(err, api.Conflict) {
		slog.Error("freeing a team's template", "name", garbage.Name, "error", err)
	}
	return false
}
