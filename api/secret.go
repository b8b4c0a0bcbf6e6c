package api

import (
	"cmp"
	"strings"
	"time"
)

// SecretSpec is a secret as it is handed to the daemon. Exactly one of Value,
// FromCommand and OAuth is set. No reply ever holds one.
type SecretSpec struct {
	// Hosts are where the value may go: host, host:port or *.suffix. Without
	// any, the secret must exist, and keeps each setting that is left zero here.
	Hosts []string `json:"hosts,omitempty"`
	// Headers may carry the value. If there are none, DefaultSecretHeaders may.
	Headers []string `json:"headers,omitempty"`
	// Query names the query parameters that may carry the value.
	Query     []string  `json:"query,omitempty"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	// MaxRequests caps the requests that get the value, from all sandboxes together.
	MaxRequests int64 `json:"max_requests,omitempty"`

	Value string `json:"value,omitempty"`
	// FromEnv names the client's variable that Value came from. The command
	// line reads it again whenever it gives the secret to a sandbox.
	FromEnv string `json:"from_env,omitempty"`
	// FromCommand is a shell command, run on the daemon's host, that prints the value.
	FromCommand string `json:"from_command,omitempty"`
	// RefreshMS is how long the command's output is used. The default is five minutes.
	RefreshMS int64  `json:"refresh_ms,omitempty"`
	OAuth     *OAuth `json:"oauth,omitempty"`
}

// DefaultSecretHeaders are the usual authorization headers.
var DefaultSecretHeaders = []string{"Authorization", "X-Api-Key", "Api-Key", "X-Goog-Api-Key", "X-Auth-Token", "Private-Token"}

// OAuth is a login whose access token is a secret's value. The daemon refreshes it.
type OAuth struct {
	AccessToken  string `json:"access_token,omitempty"`
	RefreshToken string `json:"refresh_token"`
	// ExpiresAt is when AccessToken lapses. If it is zero, a JWT's own claim counts.
	ExpiresAt    time.Time `json:"expires_at,omitzero"`
	TokenURL     string    `json:"token_url"`
	ClientID     string    `json:"client_id,omitempty"`
	ClientSecret string    `json:"client_secret,omitempty"`
	Scope        string    `json:"scope,omitempty"`
	// JSON sends the refresh request as JSON rather than as a form.
	JSON bool `json:"json,omitempty"`
	// File, if set, holds the tokens in place of the fields above.
	File *OAuthFile `json:"file,omitempty"`
}

// SecretSource says where a secret's value comes from.
type SecretSource string

// The sources of a secret.
const (
	SecretFromValue   SecretSource = "value"
	SecretFromEnv     SecretSource = "env"
	SecretFromCommand SecretSource = "command"
	SecretFromOAuth   SecretSource = "oauth"
)

// SecretState says whether a secret can be used.
type SecretState string

// The states of a secret.
const (
	SecretReady      SecretState = "ready"
	SecretExpired    SecretState = "expired"
	SecretUsedUp     SecretState = "used_up"
	SecretUnreadable SecretState = "unreadable" // its file is damaged, or the store's key is lost
)

// Secret describes a stored secret. It leaves out the value, and the command, which may hold a key.
type Secret struct {
	Name        string       `json:"name"`
	State       SecretState  `json:"state"`
	Hosts       []string     `json:"hosts"`
	Headers     []string     `json:"headers"`
	Query       []string     `json:"query,omitempty"`
	Source      SecretSource `json:"source"`
	FromEnv     string       `json:"from_env,omitempty"`
	ExpiresAt   time.Time    `json:"expires_at,omitzero"`
	MaxRequests int64        `json:"max_requests,omitempty"`
	// Requests counts those that got the value since the secret was set.
	Requests  int64     `json:"requests"`
	UpdatedAt time.Time `json:"updated_at,omitzero"`
}

// SecretValue is a new value for a secret that keeps its settings and its count.
type SecretValue struct {
	Value string `json:"value"`
}

// SecretGrant lets a sandbox use a secret and reach its hosts.
type SecretGrant struct {
	Name string `json:"name"`
	// Variable holds the placeholder in the sandbox. The default is Name.
	Variable string `json:"variable,omitempty"`
	// NoVariable sets none, for a program that reads its key from a file.
	NoVariable bool `json:"no_variable,omitempty"`
	// Placeholder stands for the value in the sandbox. Choose one for a program
	// that checks the shape of its key; otherwise the daemon fills it in.
	Placeholder string `json:"placeholder,omitempty"`
	// Inline defines a secret for this sandbox and its forks alone, whatever is
	// stored under Name. It is deleted with the last of them. Replies have
	// InlineID in its place.
	Inline   *SecretSpec `json:"inline,omitempty"`
	InlineID string      `json:"inline_id,omitempty"`
}

// TrimSecret takes from the text of a file, or the output of a command, what
// is not part of the value: a byte order mark, and line breaks at the end.
func TrimSecret(text string) string {
	return strings.TrimRight(strings.TrimPrefix(text, "\uFEFF"), "\r\n")
}

// PlaceholderPrefix begins each placeholder that the daemon chooses.
const PlaceholderPrefix = "paddock-secret-"

// Holder is the variable that holds the grant's placeholder, or "" if none does.
func (g SecretGrant) Holder() string {
	if g.NoVariable {
		return ""
	}
	return cmp.Or(g.Variable, g.Name)
}
