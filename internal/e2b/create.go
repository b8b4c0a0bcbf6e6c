//go:build linux

package e2b

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
	"github.com/paddock-sandbox/paddock/internal/meter"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	// startPatience ends a start in time for the answer to reach an SDK, which waits a minute.
	startPatience    = 55 * time.Second
	maxMetadataBytes = 64 << 10
)

// generation is what differs between the two create routes.
type generation struct {
	timeout time.Duration
	// openIsAsked is false where clients send allow_internet_access: true by themselves.
	openIsAsked bool
}

var (
	firstGeneration  = generation{timeout: 15 * time.Second}
	secondGeneration = generation{timeout: defaultTimeout, openIsAsked: true}
)

type createRequest struct {
	TemplateID          string            `json:"templateID"`
	Timeout             *int64            `json:"timeout"`
	Metadata            map[string]string `json:"metadata"`
	EnvVars             map[string]string `json:"envVars"`
	Secure              *bool             `json:"secure"`
	AllowInternetAccess *bool             `json:"allow_internet_access"`
	Network             networkConfig     `json:"network"`
	AutoPause           bool              `json:"autoPause"`
	AutoPauseMemory     *bool             `json:"autoPauseMemory"`
	AutoResume          struct {
		Enabled bool `json:"enabled"`
	} `json:"autoResume"`
	IAM          map[string]map[string]any `json:"iam"`
	MCP          map[string]any            `json:"mcp"`
	VolumeMounts []volumeMount             `json:"volumeMounts"`

	// Only other vendors' requests have these.
	limits api.Limits
	deny   []string
}

func isFalse(flag *bool) bool { return flag != nil && !*flag }

func (c createRequest) check() error {
	switch {
	case c.MCP != nil:
		return notImplemented("mcp, E2B's gateway to hosted MCP servers").WithHint("Start the MCP server with a command.")
	case len(c.IAM) > 0:
		return notImplemented("iam, E2B's workload identity").WithHint("Give the service's key as a secret.")
	case isFalse(c.Secure):
		return notImplemented("secure: false").WithHint("Every sandbox needs its access token.")
	case c.AutoResume.Enabled && (!c.AutoPause || isFalse(c.AutoPauseMemory)):
		return api.Errorf(api.Invalid, "autoResume needs autoPause, with memory")
	}
	for name := range c.EnvVars {
		if strings.Contains(name, "=") {
			return api.Errorf(api.Invalid, "%.100q cannot be a variable's name", name)
		}
	}
	return cmp.Or(checkMetadata(c.Metadata), c.Network.checkIngress())
}

func checkMetadata(metadata map[string]string) error {
	total := 0
	for name, value := range metadata {
		total += len(name) + len(value) + 1
	}
	if total > maxMetadataBytes {
		return api.Errorf(api.Invalid, "the metadata is too large: the limit is %d KiB", maxMetadataBytes>>10)
	}
	return nil
}

func (c createRequest) lease(term time.Duration) *sandbox.Lease {
	lease := &sandbox.Lease{TermMS: term.Milliseconds(), OnEnd: sandbox.LeaseRemove, AutoResume: c.AutoResume.Enabled}
	if c.AutoPause {
		lease.OnEnd = sandbox.LeasePause
		if isFalse(c.AutoPauseMemory) {
			lease.OnEnd = sandbox.LeaseStop
		}
	}
	return lease
}

func (s *Server) creator(g generation) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		var request createRequest
		if err := readJSON(w, r, &request); err != nil {
			return err
		}
		if !g.openIsAsked && !isFalse(request.AllowInternetAccess) {
			request.AllowInternetAccess = nil
		}
		term, err := termOf(request.Timeout, g.timeout)
		if err := cmp.Or(err, request.check()); err != nil {
			return err
		}
		var made owned
		err = patiently(r.Context(), func(ctx context.Context) (err error) {
			made, err = s.createOnce(ctx, teamOf(r), r.Header.Get("Idempotency-Key"), request, term)
			return err
		})
		if err != nil {
			return err
		}
		audit.Subject(r.Context(), made.ID)
		return httpjson.Write(w, http.StatusCreated, s.connectionTo(made))
	}
}

// patiently runs something that starts sandboxes, and gives up before its caller would.
func patiently(ctx context.Context, start func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	err := start(limited)
	if errors.Is(err, context.DeadlineExceeded) && limited.Err() != nil {
		return api.Errorf(api.Unavailable, "the server is busy, and the sandbox did not start within %s", startPatience).WithHint("Try again.")
	}
	return err
}

// busy tells a want of room on the host, which passes, from a team's quota or budget.
func busy(err error) error {
	if api.IsKind(err, api.Exhausted) && !errors.Is(err, meter.ErrSpent) {
		return api.Errorf(api.Unavailable, "the server is busy: %w", err).WithHint("Try again.")
	}
	return err
}

func digest(value any) string {
	data, _ := json.Marshal(value) // these are plain values
	return fmt.Sprintf("%x", sha256.Sum256(data))
}

// createOnce gives the same sandbox for the same key, for as long as that sandbox lasts.
func (s *Server) createOnce(ctx context.Context, team, key string, request createRequest, term time.Duration) (owned, error) {
	if key == "" {
		return s.create(ctx, team, request, term, state{})
	}
	mark := state{CreateKey: digest([]string{team, key}), CreateBody: digest(request)}
	ended := make(chan struct{})
	defer close(ended)
	for {
		other, taken := s.creating.LoadOrStore(mark.CreateKey, ended)
		if !taken {
			break
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return owned{}, ctx.Err()
		}
	}
	defer s.creating.Delete(mark.CreateKey)
	for _, t := range s.tenants(team) {
		if kept, ok := stateOf(t); ok && kept.CreateKey == mark.CreateKey {
			if kept.CreateBody != mark.CreateBody {
				return owned{}, api.Errorf(api.Conflict, "the idempotency key was used for another request")
			}
			return owned{t, kept}, nil
		}
	}
	return s.create(ctx, team, request, term, mark)
}

func (s *Server) create(ctx context.Context, team string, request createRequest, term time.Duration, kept state) (owned, error) {
	network, err := s.networkFor(team, request.Network.egress, request.AllowInternetAccess)
	if err != nil {
		return owned{}, err
	}
	volumes, err := s.resolveMounts(team, request.VolumeMounts)
	if err != nil {
		return owned{}, err
	}
	from, err := s.resolve(ctx, team, cmp.Or(request.TemplateID, api.BaseImage))
	if err != nil {
		return owned{}, err
	}
	native := api.CreateRequest{Image: from.Name, Limits: from.limits, Network: network, Volumes: volumes, Isolation: s.Sandboxes.TeamTier()}
	request.amend(&native)
	for _, name := range slices.Sorted(maps.Keys(request.EnvVars)) {
		native.Env = append(native.Env, api.Text(name+"="+request.EnvVars[name]))
	}
	limits, _, err := s.Sandboxes.Limits.Plan(native.Limits)
	if err != nil {
		return owned{}, err
	}
	release, err := s.reserveSandboxes(ctx, 1, limits)
	if err != nil {
		return owned{}, err
	}
	defer release()
	kept.TemplateID, kept.Alias, kept.Egress = from.templateID, from.alias, request.Network.wording()
	kept.MaskHost, kept.HTTPSPorts = request.Network.MaskRequestHost, request.Network.HTTPSPorts
	tenancy := sandbox.Tenancy{Team: team, Labels: request.Metadata, Lease: request.lease(term)}
	created, err := s.Sandboxes.Create(withTokens(ctx, tenancy, kept, isFalse(request.Network.AllowPublicTraffic)), native)
	if err != nil {
		return owned{}, busy(err)
	}
	return s.find(team, created.ID)
}

func (s *Server) reserveSandboxes(ctx context.Context, count int, each api.Limits) (release func(), err error) {
	var want api.Resources
	addSandboxes(&want, count, each)
	return s.reserve(ctx, want)
}

// withTokens has each sandbox that is made under the context get tokens of its own.
func withTokens(ctx context.Context, tenancy sandbox.Tenancy, kept state, privatePorts bool) context.Context {
	return sandbox.WithTenancy(ctx, func() sandbox.Tenancy {
		tenancy, kept := tenancy, kept
		kept.Version, kept.Token, kept.TrafficToken = stateVersion, newToken(), ""
		if privatePorts {
			kept.TrafficToken = newToken()
		}
		tenancy.Adapter = kept.encode()
		return tenancy
	})
}

func (s state) encode() json.RawMessage {
	data, _ := json.Marshal(s) // these are plain values
	return data
}
