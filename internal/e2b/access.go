//go:build linux

package e2b

import (
	"cmp"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// EnvdVersion is the version of E2B's in-sandbox service that Paddock stands in for. The SDKs gate features on it.
const EnvdVersion = "0.6.13"

const stateVersion = 1

// state is what the adapter keeps with a sandbox's record. Fields may be added, never changed.
type state struct {
	Version      int    `json:"version"`
	Token        string `json:"token"`
	TrafficToken string `json:"traffic_token,omitempty"`
	TemplateID   string `json:"template_id"`
	Alias        string `json:"alias,omitempty"`
	MaskHost     string `json:"mask_host,omitempty"`
	HTTPSPorts   []int  `json:"https_ports,omitempty"`
	// Egress is the request's own wording of the network rules, to be given back.
	Egress json.RawMessage `json:"egress,omitempty"`
	// CreateKey and CreateBody are digests of the idempotency key that it was made with, and of that request.
	CreateKey  string `json:"create_key,omitempty"`
	CreateBody string `json:"create_body,omitempty"`
	// Foreign is set if the sandbox was made through another vendor's API.
	Foreign *Foreign `json:"foreign,omitempty"`
}

func newToken() string { return strings.ToLower(rand.Text() + rand.Text()) }

// stateOf reports false for a sandbox that was not made through this API, or is not ready.
func stateOf(t sandbox.Tenant) (s state, ok bool) {
	ok = t.Ready && json.Unmarshal(t.Tenancy.Adapter, &s) == nil && s.Version == stateVersion && s.Token != "" && t.Tenancy.Lease != nil
	return s, ok
}

// Access is what the routes inside a sandbox need to know about it.
type Access struct {
	ID, Team, TemplateID string
	// User and Workdir are a command's defaults. An empty Workdir means the user's home.
	User, Workdir string
	// Token is the sandbox's access token. It outlasts a pause, and no fork shares it.
	Token string
	// TrafficToken, if set, must come with each request to a port other than envd's.
	TrafficToken string
	// MaskHost, if set, replaces the Host of requests to the sandbox's ports. ${PORT} in it stands for the port.
	MaskHost string
	// HTTPSPorts are those on which the sandbox's server speaks TLS.
	HTTPSPorts []int
	// Running is how the SDK should see it: false only if it was paused on request or by its timeout, or has stopped.
	Running bool
	// Reachable is set if it is running, or a call would resume it.
	Reachable bool
}

// Env returns the variables that E2B sets in every command.
func (a Access) Env() []string {
	return []string{"E2B_SANDBOX=true", "E2B_SANDBOX_ID=" + a.ID, "E2B_TEMPLATE_ID=" + a.TemplateID}
}

func accessOf(t sandbox.Tenant) (Access, bool) {
	s, ok := stateOf(t)
	return Access{
		ID: t.ID, Team: t.Team, TemplateID: s.TemplateID, User: cmp.Or(t.User, api.DefaultUser), Workdir: t.Workdir,
		Token: s.Token, TrafficToken: s.TrafficToken, MaskHost: s.MaskHost, HTTPSPorts: s.HTTPSPorts,
		Running: !t.Suspended(), Reachable: t.Reachable(),
	}, ok
}

// ErrGone is the error for a sandbox that is removed, or paused and not to be woken.
// Send it with status 502: the SDKs know a dead sandbox by that and by these words.
var ErrGone = api.Errorf(api.Unavailable, "The sandbox was not found: it is paused, was killed, or reached its timeout")

// ErrBadToken is the error for a wrong access token or signature. Send it with status 401.
var ErrBadToken = api.Errorf(api.Denied, "the sandbox's access token or the URL's signature is wrong")

// Lookup finds a reachable sandbox by its id, and checks no token. It fails with ErrGone.
func Lookup(m *sandbox.Manager, id string) (Access, error) {
	if t, err := m.Tenant(id); err == nil && t.ID == id {
		if access, ok := accessOf(t); ok && access.Reachable {
			return access, nil
		}
	}
	return Access{}, ErrGone
}

// Authorize is Lookup for the bearer of an access token. It fails with ErrGone or ErrBadToken.
func Authorize(m *sandbox.Manager, id, token string) (Access, error) {
	access, err := Lookup(m, id)
	if err == nil && !sameToken(access.Token, token) {
		return Access{}, ErrBadToken
	}
	return access, err
}

func sameToken(want, got string) bool {
	return subtle.ConstantTimeCompare([]byte(want), []byte(got)) == 1
}
