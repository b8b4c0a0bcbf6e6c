//go:build linux

package secret

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// keptValues is how many earlier values are still scrubbed from replies.
const keptValues = 4

// record is what is encrypted. Fields may be added, never changed.
type record struct {
	// Value is always the present value. OAuth.AccessToken is left empty.
	api.SecretSpec
	// Previous holds earlier values, the latest first.
	Previous []string `json:"previous,omitempty"`
	// Login is a digest of the refresh token with which an OAuth login came.
	Login     string    `json:"login,omitempty"`
	UpdatedAt time.Time `json:"updated_at"`
	// Team is set for a team's secret, which has no hosts.
	Team string `json:"team,omitempty"`

	rules []policy.Rule // Hosts, parsed
}

// newRecord checks spec. Old is the secret that it replaces, or nil.
func newRecord(spec api.SecretSpec, old *record, now time.Time) (*record, error) {
	if len(spec.Hosts) == 0 && old != nil {
		spec = inherit(spec, old)
	}
	if spec.OAuth != nil && spec.OAuth.File != nil {
		return newSharedRecord(spec, now)
	}
	spec, err := normalize(spec, now)
	if err != nil {
		return nil, err
	}
	rec := &record{SecretSpec: spec, UpdatedAt: now.UTC()}
	if spec.OAuth != nil {
		rec.importLogin(old)
	}
	return rec, rec.parseHosts()
}

func inherit(spec api.SecretSpec, old *record) api.SecretSpec {
	spec.Hosts = old.Hosts
	if len(spec.Headers) == 0 {
		spec.Headers = old.Headers
	}
	if len(spec.Query) == 0 {
		spec.Query = old.Query
	}
	spec.ExpiresAt = cmp.Or(spec.ExpiresAt, old.ExpiresAt)
	spec.MaxRequests = cmp.Or(spec.MaxRequests, old.MaxRequests)
	return spec
}

// importLogin keeps the newer tokens of a login that is already stored: the
// refresh token that it first came with may have been spent since.
func (r *record) importLogin(old *record) {
	login := *r.OAuth
	digest := sha256.Sum256([]byte(login.TokenURL + "\n" + login.RefreshToken))
	r.Login, r.Value = hex.EncodeToString(digest[:]), login.AccessToken
	login.AccessToken, login.ExpiresAt = "", cmp.Or(login.ExpiresAt, jwtExpiry(r.Value))
	if old != nil && old.Login == r.Login && !login.ExpiresAt.After(old.OAuth.ExpiresAt) {
		r.Value, login.ExpiresAt = old.Value, old.OAuth.ExpiresAt
	}
	if old != nil && old.Login == r.Login {
		login.RefreshToken = old.OAuth.RefreshToken
	}
	r.OAuth = &login
}

// remember takes over the values that old had.
func (r *record) remember(old *record) {
	if old == nil {
		return
	}
	earlier := slices.DeleteFunc(append([]string{old.Value}, old.Previous...), func(v string) bool { return v == "" || v == r.Value })
	r.Previous = earlier[:min(len(earlier), keptValues)]
}

func (r *record) withValue(value string, now time.Time) *record {
	next := *r
	next.Value, next.UpdatedAt = value, now.UTC()
	next.remember(r)
	return &next
}

// sensitive lists all that must not reach a guest.
func (r *record) sensitive() []string {
	values := append([]string{r.Value}, r.Previous...)
	if r.OAuth != nil {
		values = append(values, r.OAuth.RefreshToken)
	}
	return slices.DeleteFunc(values, func(v string) bool { return v == "" })
}

func (r *record) headers() []string {
	if len(r.Headers) == 0 {
		return api.DefaultSecretHeaders
	}
	return r.Headers
}

func (r *record) renews() bool { return r.FromCommand != "" || r.OAuth != nil }

func (r *record) source() api.SecretSource {
	switch {
	case r.OAuth != nil:
		return api.SecretFromOAuth
	case r.FromCommand != "":
		return api.SecretFromCommand
	case r.FromEnv != "":
		return api.SecretFromEnv
	}
	return api.SecretFromValue
}
