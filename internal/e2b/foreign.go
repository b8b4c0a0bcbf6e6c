//go:build linux

package e2b

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/saved"
	"github.com/paddock-sandbox/paddock/internal/team"
)

// The adapters for other vendors' SDKs make their sandboxes here, as borrowed.go's callers do.

// Foreign is what such an adapter keeps with a sandbox.
type Foreign struct {
	Vendor string `json:"vendor"`
	// Name, if set, is unique among the team's sandboxes of that vendor.
	Name  string          `json:"name,omitempty"`
	Notes json.RawMessage `json:"notes,omitempty"`
}

// Reach says what a sandbox may connect to.
type Reach struct {
	// Open is nil for the server's default. If it is false, only Allow is reached.
	Open *bool
	// Allow has names and ranges. Deny has ranges, and beats it.
	Allow, Deny []string
	// Headers are set in requests, by host.
	Headers map[string]map[string]string
}

func (r Reach) translate() (asked egress, deny []string, _ error) {
	denied, names := splitEntries(r.Deny)
	if len(names) > 0 || len(denied) > maxEntries {
		return asked, nil, api.Errorf(api.Invalid, "up to %d addresses and CIDRs can be denied, and no names", maxEntries)
	}
	for _, prefix := range denied {
		deny = append(deny, ruleFor(prefix))
	}
	asked = egress{AllowOut: r.Allow, Rules: map[string][]networkRule{}}
	for host, headers := range r.Headers {
		var rule networkRule
		rule.Transform.Headers = headers
		asked.Rules[host] = []networkRule{rule}
	}
	return asked, deny, nil
}

// Order asks for a sandbox.
type Order struct {
	Foreign
	Template    string
	Env, Labels map[string]string
	// Limits replace the template's, where they are set.
	Limits api.Limits
	Reach  Reach
	// PublicPorts lets anyone reach its ports, without the traffic token.
	PublicPorts bool
	// After Term it is stopped, or removed if it is Ephemeral.
	Term      time.Duration
	Ephemeral bool
}

func (c createRequest) amend(native *api.CreateRequest) {
	native.Network.Deny = append(native.Network.Deny, c.deny...)
	native.Limits.CPUs = cmp.Or(c.limits.CPUs, native.Limits.CPUs)
	native.Limits.MemoryBytes = cmp.Or(c.limits.MemoryBytes, native.Limits.MemoryBytes)
	native.Limits.DiskBytes = cmp.Or(c.limits.DiskBytes, native.Limits.DiskBytes)
}

// Lent is a sandbox that was made by Place.
type Lent struct {
	sandbox.Tenant
	Foreign Foreign
	Access  Access
}

// LentTo lists the team's sandboxes of one vendor, newest first.
func (s *Server) LentTo(ctx context.Context, vendor string) (all []Lent, _ error) {
	owner := team.From(ctx).Name
	tenants, err := s.marked(ctx, owner, vendorMark(owner, vendor))
	for _, t := range tenants {
		if lent, ok := lentOf(t, vendor); ok {
			all = append(all, lent)
		}
	}
	return all, err
}

func lentOf(t sandbox.Tenant, vendor string) (Lent, bool) {
	kept, ok := stateOf(t)
	if !ok || kept.Foreign == nil || kept.Foreign.Vendor != vendor {
		return Lent{}, false
	}
	access, _ := accessOf(t)
	t.Image = cmp.Or(kept.Alias, kept.TemplateID)
	return Lent{t, *kept.Foreign, access}, true
}

// FindLent finds one of LentTo's that is on this host, by its id or else by its name.
func (s *Server) FindLent(ctx context.Context, vendor, ref string) (Lent, error) {
	o, err := s.find(team.From(ctx).Name, ref)
	if lent, ok := lentOf(o.Tenant, vendor); err == nil && ok {
		return lent, nil
	}
	for _, t := range s.tenants(team.From(ctx).Name) {
		if lent, ok := lentOf(t, vendor); ok && ref != "" && lent.Foreign.Name == ref {
			return lent, nil
		}
	}
	return Lent{}, api.Errorf(api.NotFound, "sandbox %.100q was not found", ref)
}

// Place starts a sandbox, and returns its id.
func (s *Server) Place(ctx context.Context, order Order) (id string, err error) {
	owner := team.From(ctx).Name
	request := createRequest{
		TemplateID: order.Template, Metadata: order.Labels, EnvVars: order.Env, AllowInternetAccess: order.Reach.Open,
		AutoPause: !order.Ephemeral, AutoPauseMemory: new(false), limits: order.Limits,
	}
	request.Network.AllowPublicTraffic = &order.PublicPorts
	request.Network.egress, request.deny, err = order.Reach.translate()
	if err := cmp.Or(err, request.check()); err != nil {
		return "", err
	}
	if order.Name != "" {
		if !tagPattern.MatchString(order.Name) || strings.Trim(order.Name, ".") == "" {
			return "", api.Errorf(api.Invalid, "%.200q cannot be a sandbox's name", order.Name).WithHint("Use up to 128 letters, digits, dots, dashes and underscores.")
		}
		claim := [3]string{owner, order.Vendor, order.Name}
		_, claimed := s.creating.LoadOrStore(claim, nil)
		if !claimed {
			defer s.creating.Delete(claim)
		}
		if _, err := s.FindLent(ctx, order.Vendor, order.Name); claimed || err == nil {
			return "", api.Errorf(api.Conflict, "there is a sandbox named %s already", order.Name)
		}
		if s.Cluster != nil {
			release, err := s.Cluster.ClaimName(ctx, NameMark(owner, order.Vendor, order.Name), order.Name)
			if err != nil {
				return "", err
			}
			defer release()
		}
	}
	err = patiently(ctx, func(ctx context.Context) error {
		made, err := s.create(ctx, owner, request, order.Term, state{Foreign: &order.Foreign})
		id = made.ID
		return err
	})
	if err == nil {
		audit.Subject(ctx, id)
	}
	return id, err
}

// Restart starts a stopped sandbox, for at least its first term.
func (s *Server) Restart(ctx context.Context, lent Lent) (wasStopped bool, _ error) {
	err := patiently(ctx, func(ctx context.Context) (err error) {
		wasStopped, err = s.Sandboxes.Resume(ctx, lent.ID, time.Duration(lent.Tenancy.Lease.TermMS)*time.Millisecond, false)
		return busy(err)
	})
	return wasStopped, err
}

// SetReach replaces a sandbox's network rules and its notes together.
func (s *Server) SetReach(ctx context.Context, lent Lent, reach Reach, notes json.RawMessage) error {
	asked, deny, err := reach.translate()
	if err != nil {
		return err
	}
	network, err := s.networkFor(lent.Team, asked, reach.Open)
	if err != nil {
		return err
	}
	network.Deny = append(network.Deny, deny...)
	kept, _ := stateOf(lent.Tenant)
	kept.Egress, kept.Foreign.Notes = asked.wording(), notes
	return s.Sandboxes.ReplaceNetwork(ctx, lent.ID, network, kept.encode())
}

// SetLabels replaces a sandbox's labels.
func (s *Server) SetLabels(ctx context.Context, lent Lent, labels map[string]string) error {
	return s.Sandboxes.ChangeTenancy(ctx, lent.ID, func(t *sandbox.Tenancy) error {
		t.Labels = labels
		return checkMetadata(labels)
	})
}

// Kept is one of a team's snapshots. Its ID serves as a template.
type Kept struct {
	ID, Sandbox string
	CreatedAt   time.Time
}

// KeepFiles takes a snapshot of a sandbox's files, and returns its id.
func (s *Server) KeepFiles(ctx context.Context, lent Lent) (string, error) {
	o, err := s.find(lent.Team, lent.ID)
	if err != nil {
		return "", err
	}
	name := "snap_" + saved.NewID()
	_, err = s.makeSnapshot(ctx, o, name, true)
	return name, err
}

// KeptBy lists the team's snapshots, newest first.
func (s *Server) KeptBy(ctx context.Context) (all []Kept) {
	for _, t := range slices.Backward(s.catalog.of(team.From(ctx).Name).Templates) {
		if v := t.build(t.Tags[defaultTag].Build); t.Snapshot && v != nil {
			all = append(all, Kept{cmp.Or(t.Name, t.ID), v.Sandbox, v.CreatedAt})
		}
	}
	return all
}

// DropKept deletes one of KeptBy's.
func (s *Server) DropKept(ctx context.Context, kept Kept) error {
	owner := team.From(ctx).Name
	return s.changeTemplates(owner, func(h *holdings) error {
		t, err := h.template(owner, kept.ID)
		if err == nil {
			delete(t.Tags, defaultTag)
		}
		return err
	})
}

// Explain gives the status and the words with which a key's holder is told of a failure.
func Explain(r *http.Request, err error) (status int, message string) {
	failure := describeError(err)
	if failure.Code == http.StatusInternalServerError {
		if r.Context().Err() == nil {
			slog.Error("request failed", "route", r.Pattern, "error", err)
		}
		failure.Message = "Paddock failed; the server's log says why" // the cause may name the host's paths
	}
	return failure.Code, failure.Message
}

// ReadJSON reads a bounded body, and refuses unknown fields by name.
func ReadJSON(w http.ResponseWriter, r *http.Request, into any) error {
	err := readJSON(w, r, into)
	if _, field, unknown := strings.Cut(fmt.Sprint(err), "json: unknown field "); unknown {
		return notImplemented("the option " + field)
	}
	return err
}

// CheckQuery refuses parameters other than the known ones, by name.
func CheckQuery(r *http.Request, known ...string) error { return readQuery(r, known...).err }
