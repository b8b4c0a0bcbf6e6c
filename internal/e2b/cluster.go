//go:build linux

package e2b

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/store"
)

// ImagePrefix begins the names of the teams' images.
const ImagePrefix = imagePrefix

const maxFilters = 16

// Cluster is what the control plane needs, on a node, to speak for all nodes.
type Cluster interface {
	// Self is this node's id, and Lost reports whether one has gone.
	Self() string
	Lost(node string) bool
	// Reserve is team.Registry.Reserve over all nodes. It counts the sandboxes itself.
	Reserve(ctx context.Context, t api.Team, want api.Resources, held func() api.Resources) (release func(), err error)
	List(ctx context.Context, listing store.Listing) ([]sandbox.Tenant, error)
	// Marked returns the sandboxes that have one of Index's marks, newest first. Tenant finds one by its id.
	Marked(ctx context.Context, mark string) ([]sandbox.Tenant, error)
	Tenant(ctx context.Context, id string) (_ sandbox.Tenant, found bool, _ error)
	// MarkedElsewhere returns the id of one that is not on this node, even if it is lost, or else nothing.
	MarkedElsewhere(ctx context.Context, mark string) (id string, _ error)
	// ClaimName keeps a name, by its mark, until release.
	ClaimName(ctx context.Context, mark, name string) (release func(), err error)

	// Follow and Change keep values the same on all nodes. Change returns once this one's follower knows.
	Follow(prefix string, follower func(ctx context.Context, name string, value []byte) error)
	Change(ctx context.Context, name string, edit func(old []byte) ([]byte, error)) error

	// These put an image or a snapshot where all nodes find it, bring it here if it is not, and take it back.
	ShareImage(ctx context.Context, name string) error
	ShareSnapshot(ctx context.Context, name, imageDigest string) error
	HasImage(name string) bool
	Provide(ctx context.Context, name string, snapshot bool) error
	Withdraw(ctx context.Context, name string, snapshot bool) error
}

// Index returns what a cluster's lists find a sandbox by. The phase is empty for one that they leave out.
func Index(t sandbox.Tenant) (phase string, marks []string) {
	if t.Name != "" {
		marks = append(marks, NameMark("", "", t.Name))
	}
	kept, ok := stateOf(t)
	if !ok {
		return "", marks
	}
	marks = append(marks, templateMark(t.Team, kept.TemplateID), templateMark(t.Team, kept.Alias))
	if f := kept.Foreign; f != nil {
		if marks = append(marks, vendorMark(t.Team, f.Vendor)); f.Name != "" {
			marks = append(marks, NameMark(t.Team, f.Vendor, f.Name))
		}
	}
	for name, value := range t.Labels {
		marks = append(marks, labelMark(t.Team, name, value))
	}
	for _, mount := range t.Volumes {
		marks = append(marks, volumeMark(mount.Name))
	}
	if t.Suspended() {
		return paused, marks
	}
	return running, marks
}

// TemplateOf is the template that a sandbox was made from, or empty.
func TemplateOf(t sandbox.Tenant) string {
	kept, _ := stateOf(t)
	return kept.TemplateID
}

func labelMark(team, name, value string) string { return digest([]string{team, name, value})[:32] }

func templateMark(team, name string) string { return digest([]string{team, name})[:32] }

func vendorMark(team, vendor string) string { return digest([]any{team, vendor, nil})[:32] }

func volumeMark(stored string) string { return digest([]string{stored})[:32] }

// NameMark stands for a sandbox's name in a vendor's API, or without team and vendor, in Paddock's own.
func NameMark(team, vendor, name string) string { return digest([]any{team, vendor, nil, name})[:32] }

// marked returns a superset of the team's sandboxes that have a mark, from all nodes.
func (s *Server) marked(ctx context.Context, team, mark string) ([]sandbox.Tenant, error) {
	if s.Cluster == nil {
		return s.tenants(team), nil
	}
	return s.Cluster.Marked(ctx, mark)
}

// checkUnmountedElsewhere is for the sandboxes that this node cannot see, which could never wake without their volume.
func (s *Server) checkUnmountedElsewhere(ctx context.Context, v *volume) error {
	if s.Cluster == nil {
		return nil
	}
	id, err := s.Cluster.MarkedElsewhere(ctx, volumeMark(v.stored()))
	if id != "" {
		return api.Errorf(api.Conflict, "volume %s is mounted in sandbox %s", v.Name, id).WithHint("Kill that first.")
	}
	return err
}

// exists errs on the side of yes.
func (s *Server) exists(ctx context.Context, id string) bool {
	if _, err := s.Sandboxes.Tenant(id); err == nil || s.Cluster == nil {
		return err == nil
	}
	_, found, err := s.Cluster.Tenant(ctx, id)
	return found || err != nil
}

var placePattern = regexp.MustCompile(`^([0-9]{20}) ([a-z0-9]+)$`)

// listCluster has the database choose the page, with one more item to show whether another follows.
func (s *Server) listCluster(w http.ResponseWriter, r *http.Request, q *query, wanted filter) error {
	l := store.Listing{Team: teamOf(r), Limit: int(q.number("limit", maxPage, maxPage)) + 1, Ascending: q.text("order") == "asc"}
	if states := slices.Compact(slices.Sorted(slices.Values(wanted.states))); len(states) == 1 {
		l.Phase = states[0]
	}
	if since := wanted.startedAfter.Unix(); since > 1<<32 {
		l.Since = time.Unix(1<<32, 0) // in nanoseconds it could overflow
	} else if since > 0 {
		l.Since = wanted.startedAfter
	}
	if len(wanted.metadata) > maxFilters {
		q.fail("metadata", fmt.Sprintf("at most %d pairs on a cluster", maxFilters))
	}
	for _, name := range slices.Sorted(maps.Keys(wanted.metadata)) {
		l.Marks = append(l.Marks, labelMark(l.Team, name, wanted.metadata[name]))
	}
	if wanted.template != "" {
		l.Marks = append(l.Marks, templateMark(l.Team, wanted.template))
	}
	after, _ := base64.RawURLEncoding.DecodeString(q.text("nextToken")) // writePage refuses a bad one
	if parts := placePattern.FindSubmatch(after); parts != nil {
		nanoseconds, _ := strconv.ParseInt(string(parts[1]), 10, 64)
		l.AfterTime, l.AfterID = time.Unix(0, nanoseconds), string(parts[2])
	} else if len(after) > 0 {
		q.fail("nextToken", "one that an earlier page gave")
	}
	if q.err != nil {
		return q.err
	}
	tenants, err := s.Cluster.List(r.Context(), l)
	if err != nil {
		return err
	}
	var found []placed[listedSandbox]
	for _, t := range tenants {
		kept, _ := stateOf(t) // only those that have one are listed
		found = append(found, place(t.CreatedAt, t.ID, s.listed(owned{t, kept})))
	}
	return writePage(w, q, found)
}

// TemplatesHere calls found with each name of a team's template whose usual build is on this node.
func (s *Server) TemplatesHere(found func(team, name string)) {
	for _, team := range s.catalog.teams() {
		for _, t := range s.catalog.of(team).Templates {
			if v := t.build(t.Tags[defaultTag].Build); v != nil && s.isHere(v.Source) {
				found(team, t.ID)
				found(team, t.Name)
			}
		}
	}
}

func (s *Server) isHere(from source) bool {
	if from.Snapshot {
		_, err := s.Sandboxes.InspectSnapshot(from.Name)
		return err == nil
	}
	return s.Sandboxes.Images.Has(from.Name)
}

// provide does nothing on one host, as do share and self.
func (s *Server) provide(ctx context.Context, from source) error {
	if s.Cluster == nil || s.isHere(from) {
		return nil
	}
	return s.Cluster.Provide(ctx, from.Name, from.Snapshot)
}

// share is the last step of a build, unless an earlier one has failed.
func (s *Server) share(ctx context.Context, made source, imageDigest string, failure error) error {
	switch {
	case s.Cluster == nil || failure != nil:
		return failure
	case made.Snapshot:
		return s.Cluster.ShareSnapshot(ctx, made.Name, imageDigest)
	}
	return s.Cluster.ShareImage(ctx, made.Name)
}

func (s *Server) self() string {
	if s.Cluster == nil {
		return ""
	}
	return s.Cluster.Self()
}

// failInterrupted ends the builds that this daemon's last run left.
func (s *Server) failInterrupted(team string) error {
	return s.failBuilds(team, func(v *version) bool { return v.Node == s.self() })
}

// failAbandoned ends the builds of nodes that have gone.
func (s *Server) failAbandoned(team string) error {
	if s.Cluster == nil {
		return nil
	}
	return s.failBuilds(team, func(v *version) bool { return v.Node != "" && s.Cluster.Lost(v.Node) })
}

func (s *Server) failBuilds(team string, chosen func(*version) bool) error {
	doomed := func(v *version) bool { return (v.Status == waiting || v.Status == building) && chosen(v) }
	h := s.catalog.of(team)
	if s.Cluster != nil && first(h.Templates, func(t *template) bool { return first(t.Builds, doomed) != nil }) == nil {
		return nil // a change would hold up every node
	}
	return s.changeTemplates(team, func(h *holdings) error {
		for _, t := range h.Templates {
			for _, v := range t.Builds {
				if doomed(v) {
					v.Status, v.Reason = failed, "the server stopped during the build"
				}
			}
		}
		return nil
	})
}
