//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/durable"
	"github.com/paddock-sandbox/paddock/internal/saved"
)

const passportVersion = 1

var validID = regexp.MustCompile(`^[a-z0-9]{12}$`)

// passport is a sandbox's record on its way to another host. Its writer is trusted with the
// sandbox's policy, but no path in it is ever opened, and no secret's value is in it.
type passport struct {
	Version   int       `json:"version"`
	ID        string    `json:"id"`
	Name      string    `json:"name,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	From      hostRef   `json:"from"`
	// State is the one in which it travels: Paused, Stopped or Crashed.
	State  api.State `json:"state"`
	Record record    `json:"record"`
	// Needs is the driver's word on what the memory asks of a host.
	Needs json.RawMessage `json:"needs,omitempty"`
	// Bound is set if no other host could restore the memory.
	Bound bool `json:"bound,omitempty"`
	// Withheld names the headers whose values stayed behind.
	Withheld []string `json:"withheld,omitempty"`
}

// hostRef names an installation.
type hostRef struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

// identifyHost makes up this installation's id, once.
func (m *Manager) identifyHost() (hostRef, error) {
	path := filepath.Join(m.Dirs.Data, "host.id")
	id, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		id = []byte(saved.NewID())
		err = durable.WriteFile(path, id)
	}
	name, _ := os.Hostname() // it is only shown
	return hostRef{ID: string(id), Name: name}, err
}

// issuePassport describes a running sandbox as it will be once it is paused. The caller holds op.
func (m *Manager) issuePassport(b *box) (p passport, err error) {
	rec := b.snapshot()
	p = passport{Version: passportVersion, ID: b.id, Name: b.name, CreatedAt: b.createdAt, State: rec.State}
	if p.From, err = m.host(); err != nil {
		return p, err
	}
	var guest driver.Guest
	if r := b.currentRun(); r != nil {
		guest, p.State, rec.Memory = r.guest, api.Paused, true
	}
	if mover, ok := m.Drivers[rec.Isolation].(driver.Mover); ok && rec.Memory {
		if p.Needs, err = mover.Needs(guest, b.memoryDir()); err != nil {
			return p, err
		}
	} else if _, saves := guest.(driver.Saver); saves || guest == nil {
		p.Bound = rec.Memory
	}
	p.Withheld, err = rec.withholdHeaders()
	rec.Image, rec.TrustLayer, rec.Group, rec.Archive, rec.Move = rec.Image.Described(), "", nil, nil, nil
	p.Record = rec
	return p, err
}

// withholdHeaders takes out the headers that the gateway sets to a value of their own, which is often a key.
func (r *record) withholdHeaders() (names []string, err error) {
	var rules []api.HeaderRule
	var values []string
	for _, rule := range r.Network.Headers {
		rule.Set = maps.Clone(rule.Set)
		maps.DeleteFunc(rule.Set, func(name, value string) bool {
			literal := !strings.Contains(value, strings.TrimSuffix(api.SecretReference(""), "}"))
			if literal {
				names, values = append(names, name+" for "+rule.Host), append(values, value)
			}
			return literal
		})
		if len(rule.Set) > 0 {
			rules = append(rules, rule)
		}
	}
	if r.Network.Headers = rules; len(values) == 0 || len(r.Tenancy.Adapter) == 0 {
		return names, nil
	}
	var adapter any // which keeps the rules as they were asked for
	if err := json.Unmarshal(r.Tenancy.Adapter, &adapter); err != nil {
		return nil, err
	}
	deleteMembers(adapter, values)
	r.Tenancy.Adapter, err = json.Marshal(adapter)
	return names, err
}

// deleteMembers removes, at any depth of a JSON value, the members whose text is one of values.
func deleteMembers(tree any, values []string) {
	switch tree := tree.(type) {
	case []any:
		for _, element := range tree {
			deleteMembers(element, values)
		}
	case map[string]any:
		maps.DeleteFunc(tree, func(_ string, member any) bool {
			deleteMembers(member, values)
			text, isText := member.(string)
			return isText && slices.Contains(values, text)
		})
	}
}

func readPassport(data []byte) (p passport, err error) {
	err = json.Unmarshal(data, &p)
	switch digest := p.Record.Image.Digest; {
	case p.Version > passportVersion:
		return p, api.Errorf(api.Unsupported, "a newer Paddock described this sandbox (format %d)", p.Version).WithHint("Upgrade Paddock on this host.")
	case err != nil, !validID.MatchString(p.ID), !slices.Contains([]api.State{api.Paused, api.Stopped, api.Crashed}, p.State),
		p.Record.Memory != (p.State == api.Paused), digest != "" && !fullDigest.MatchString(digest):
		return p, api.Errorf(api.Invalid, "the sandbox's description is damaged")
	}
	return p, nil
}

// naturalize checks that this host can take the sandbox, and returns the record that it would have here.
// A stored image is only named in it, until useImage.
func (m *Manager) naturalize(ctx context.Context, p passport, request api.AdoptRequest) (record, error) {
	rec := p.Record
	rec.State = p.State
	if request.FilesOnly {
		if rec.Shares, rec.Volumes, rec.Memory = nil, nil, false; rec.State == api.Paused {
			rec.State = api.Stopped
		}
		if !rec.hasCopy() {
			rec.Workspace = nil
		}
	}
	if len(rec.Shares)+len(rec.Volumes) > 0 {
		return rec, api.Errorf(api.Conflict, "it uses shares or volumes of %.100s, which cannot come with it", p.From.Name).
			WithHint("To take its own files, without those or its processes, add --files-only.")
	}
	if err := m.checkForeign(rec, cmp.Or(request.Name, p.Name)); err != nil {
		return rec, err
	}
	if err := m.rehome(ctx, &rec, request.HostTools); err != nil {
		return rec, err
	}
	if err := m.checkTier(rec); err != nil {
		return rec, err
	}
	if mover, ok := m.Drivers[rec.Isolation].(driver.Mover); ok && rec.Memory {
		if err := mover.Meets(p.Needs, m.AgentProgram, rec.Image); err != nil {
			return rec, api.Errorf(api.Unsupported, "%w", err).WithHint("To take its files without its processes, add --files-only.")
		}
	}
	if here, _ := m.host(); p.Bound && rec.Memory && p.From.ID != here.ID {
		return rec, api.Errorf(api.Unsupported, "the %s tier restores memory only on the host that saved it", rec.Isolation).
			WithHint("To take its files without its processes, add --files-only.")
	}
	// Its holder could not renew it on the way.
	if lease := rec.Tenancy.Lease; lease != nil && !lease.Suspended && time.Until(lease.Until) < time.Minute {
		rec.Tenancy.Lease = lease.extended(time.Minute)
	}
	return rec, nil
}

// checkForeign puts a record through the checks of any new sandbox.
func (m *Manager) checkForeign(rec record, name string) error {
	if err := m.checkTeamTier(rec); err != nil {
		return err
	}
	_, err := m.planRequest(api.CreateRequest{
		Name: name, Isolation: rec.Isolation, Limits: rec.Asked, Env: rec.Env, Workspace: rec.Workspace,
		IdleMS: rec.IdleMS, OnTimeout: rec.OnTimeout, Agent: rec.CodingAgent,
	})
	if err == nil {
		_, err = m.compile(rec.Network)
	}
	return err
}

// rehome replaces all that a record says of another host's disk.
func (m *Manager) rehome(ctx context.Context, rec *record, tools *api.HostTools) (err error) {
	rec.Image, rec.TrustLayer, rec.Group = rec.Image.Described(), "", nil
	rec.Pinned, rec.Pinning, rec.RollingBack, rec.WakingAt = nil, "", "", time.Time{}
	rec.Created, rec.Scratch, rec.Move = true, false, nil
	if rec.Image.Digest == "" {
		rec.Image, err = m.rootOf(ctx, api.HostImage, tools)
	}
	return err
}

// useImage completes a record that rehome has been through, with an image that is here by now.
func (m *Manager) useImage(ctx context.Context, rec *record) (err error) {
	root := rec.Image
	if len(root.Layers) == 0 {
		if root, err = m.rootOf(ctx, root.Digest, nil); err != nil {
			return err
		}
	}
	if rec.Image = root; rec.TrustLayer == "" { // a guest that is restored keeps the one on record
		rec.TrustLayer, err = m.networks.authority.Layer(root)
	}
	return err
}

// noteWhatStayed tells the caller what the sandbox will find missing here.
func (m *Manager) noteWhatStayed(ctx context.Context, p passport) {
	for _, grant := range p.Record.Network.Secrets {
		switch {
		case len(m.Secrets.Hosts([]api.SecretGrant{grant})) > 0:
		case grant.InlineID != "":
			notify(ctx, "secret %s was for this sandbox alone, and its value stayed behind", grant.Name)
		default:
			notify(ctx, "the value of secret %[1]s stayed behind; `paddock secret set %[1]s` on the new host supplies one", grant.Name)
		}
	}
	if len(p.Withheld) > 0 {
		notify(ctx, "the values of these headers stayed behind: %.500s", strings.Join(p.Withheld, ", "))
	}
}
