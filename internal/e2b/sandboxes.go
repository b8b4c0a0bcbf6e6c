//go:build linux

package e2b

import (
	"encoding/json"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	mebibyte = 1 << 20
	clientID = "paddock"
	running  = "running"
	paused   = "paused"
)

func (s *Server) sandboxRoutes() map[string]handler {
	return map[string]handler{
		"POST /sandboxes":                      s.creator(firstGeneration),
		"POST /v2/sandboxes":                   s.creator(secondGeneration),
		"GET /sandboxes":                       s.lister(running),
		"GET /v2/sandboxes":                    s.lister(running, paused),
		"GET /sandboxes/{sandbox}":             s.own(s.info),
		"DELETE /sandboxes/{sandbox}":          s.own(s.kill),
		"POST /sandboxes/{sandbox}/connect":    s.own(s.connect),
		"POST /v2/sandboxes/{sandbox}/connect": s.own(s.connect),
		"POST /sandboxes/{sandbox}/resume":     s.own(s.connect),
		"POST /sandboxes/{sandbox}/timeout":    s.own(s.setTimeout),
		"POST /sandboxes/{sandbox}/refreshes":  s.own(s.refresh),
		"POST /sandboxes/{sandbox}/pause":      s.own(s.pause),
		"POST /sandboxes/{sandbox}/fork":       s.own(s.fork),
		"POST /sandboxes/{sandbox}/snapshots":  s.own(s.snapshot),
		"PUT /sandboxes/{sandbox}/network":     s.own(s.updateNetwork),
		"GET /sandboxes/{sandbox}/metrics":     s.own(s.listMetrics),
		"GET /sandboxes/{sandbox}/logs":        s.own(s.logs),
		"GET /v2/sandboxes/{sandbox}/logs":     s.own(s.logsV2),
	}
}

// owned is a sandbox that was made through this API.
type owned struct {
	sandbox.Tenant
	state state
}

// find treats another team's sandbox exactly as one that does not exist.
func (s *Server) find(team, id string) (owned, error) {
	t, err := s.Sandboxes.Tenant(id)
	if kept, ok := stateOf(t); err == nil && ok && t.ID == id && t.Team == team {
		return owned{t, kept}, nil
	}
	return owned{}, api.Errorf(api.NotFound, "sandbox %.100q was not found", id)
}

// own lets a route at the sandbox in its path, if that is the caller's.
func (s *Server) own(route func(http.ResponseWriter, *http.Request, owned) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		o, err := s.find(teamOf(r), r.PathValue("sandbox"))
		if err != nil {
			return err
		}
		return route(w, r, o)
	}
}

type sandboxName struct {
	SandboxID   string `json:"sandboxID"`
	TemplateID  string `json:"templateID"`
	Alias       string `json:"alias,omitempty"`
	ClientID    string `json:"clientID"`
	EnvdVersion string `json:"envdVersion"`
}

type connection struct {
	sandboxName
	Domain             string `json:"domain"`
	EnvdAccessToken    string `json:"envdAccessToken"`
	TrafficAccessToken string `json:"trafficAccessToken,omitempty"`
}

type listedSandbox struct {
	sandboxName
	size
	StartedAt    time.Time         `json:"startedAt"`
	EndAt        time.Time         `json:"endAt"`
	State        string            `json:"state"`
	Metadata     map[string]string `json:"metadata,omitempty"`
	VolumeMounts []volumeMount     `json:"volumeMounts"`
}

type size struct {
	CPUCount   int   `json:"cpuCount"`
	MemoryMB   int64 `json:"memoryMB"`
	DiskSizeMB int64 `json:"diskSizeMB"`
}

func sizeOf(limits api.Limits) size {
	return size{int(math.Ceil(limits.CPUs)), limits.MemoryBytes / mebibyte, limits.DiskBytes / mebibyte}
}

type lifecycle struct {
	OnTimeout  string `json:"onTimeout"`
	AutoResume bool   `json:"autoResume"`
}

type sandboxDetail struct {
	listedSandbox
	Domain              string        `json:"domain"`
	EnvdAccessToken     string        `json:"envdAccessToken"`
	AllowInternetAccess bool          `json:"allowInternetAccess"`
	Network             networkConfig `json:"network"`
	Lifecycle           lifecycle     `json:"lifecycle"`
	PauseMode           string        `json:"pauseMode,omitempty"`
}

func (o owned) name() sandboxName {
	return sandboxName{o.ID, o.state.TemplateID, o.state.Alias, clientID, EnvdVersion}
}

func (s *Server) connectionTo(o owned) connection {
	return connection{o.name(), s.Status.Domain, o.state.Token, o.state.TrafficToken}
}

func (s *Server) listed(o owned) listedSandbox {
	out := listedSandbox{
		sandboxName: o.name(), size: sizeOf(o.Limits), StartedAt: o.CreatedAt, EndAt: o.Tenancy.Lease.Until,
		State: running, Metadata: o.Labels, VolumeMounts: s.mountsOf(o),
	}
	if o.Suspended() {
		out.State = paused
	}
	return out
}

func (s *Server) info(w http.ResponseWriter, _ *http.Request, o owned) error {
	lease := o.Tenancy.Lease
	detail := sandboxDetail{
		listedSandbox: s.listed(o), Domain: s.Status.Domain, EnvdAccessToken: o.state.Token,
		AllowInternetAccess: slices.Contains(o.Network.Allow, anyHost), Lifecycle: lifecycle{"pause", lease.AutoResume},
		Network: networkConfig{AllowPublicTraffic: new(o.state.TrafficToken == ""), MaskRequestHost: o.state.MaskHost, HTTPSPorts: o.state.HTTPSPorts},
	}
	if lease.OnEnd == sandbox.LeaseRemove {
		detail.Lifecycle.OnTimeout = "kill"
	}
	if o.Suspended() {
		if detail.PauseMode = "filesystem"; o.HasProcesses() {
			detail.PauseMode = "full"
		}
	}
	if err := json.Unmarshal(o.state.Egress, &detail.Network.egress); err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, detail)
}

func (s *Server) kill(w http.ResponseWriter, r *http.Request, o owned) error {
	return noContent(w, s.Sandboxes.Remove(r.Context(), o.ID, true))
}

// lister lists the sandboxes in the given states, unless the query names others.
func (s *Server) lister(states ...string) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		q := readQuery(r, "metadata", "state", "template", "startedAfter", "order", "limit", "nextToken")
		wanted := readFilter(q, states)
		if s.Cluster != nil {
			return s.listCluster(w, r, q, wanted)
		}
		var found []placed[listedSandbox]
		for _, t := range s.tenants(teamOf(r)) {
			if kept, ok := stateOf(t); ok {
				if item := s.listed(owned{t, kept}); wanted.admits(item) {
					found = append(found, place(t.CreatedAt, t.ID, item))
				}
			}
		}
		return writePage(w, q, found)
	}
}

type filter struct {
	states       []string
	metadata     map[string]string
	template     string
	startedAfter time.Time
}

func readFilter(q *query, states []string) filter {
	f := filter{states: states, metadata: map[string]string{}, template: q.text("template")}
	if given := strings.Join(q.values["state"], ","); given != "" {
		f.states = strings.Split(given, ",")
	}
	if slices.ContainsFunc(f.states, func(state string) bool { return state != running && state != paused }) {
		q.fail("state", "running, paused or both")
	}
	if text := q.text("startedAfter"); text != "" && f.startedAfter.UnmarshalText([]byte(text)) != nil {
		q.fail("startedAfter", "a time in RFC 3339")
	}
	// The SDKs escape each name and value, and then make a query of the pairs.
	pairs, err := url.ParseQuery(q.text("metadata"))
	if err != nil {
		q.fail("metadata", "NAME=VALUE pairs, joined by &")
	}
	for name := range pairs {
		f.metadata[unescapeIfValid(name)] = unescapeIfValid(pairs.Get(name))
	}
	return f
}

func unescapeIfValid(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

func (f filter) admits(item listedSandbox) bool {
	for name, value := range f.metadata {
		if got, has := item.Metadata[name]; !has || got != value {
			return false
		}
	}
	return slices.Contains(f.states, item.State) && !item.StartedAt.Before(f.startedAfter) &&
		(f.template == "" || f.template == item.TemplateID || f.template == item.Alias)
}
