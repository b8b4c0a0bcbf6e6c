// Package keylike guesses which variables hold keys, to warn of those that go into a sandbox in clear.
package keylike

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
)

// minKeyBytes keeps switches and counts, such as USE_TOKEN=true, from being taken for keys.
const minKeyBytes = 8

var (
	// knownForm matches the keys of well-known services, JWTs and PEM keys, under any name.
	knownForm = regexp.MustCompile(`(^|[^A-Za-z0-9_/.-])(` +
		`(sk-|[sr]k_(live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|pypi-Ag|AIza|ya29\.|gsk_|xai-)[A-Za-z0-9_-]{16,}|` +
		`(npm|hf)_[A-Za-z0-9]{30,}|(AKIA|ASIA)[A-Z0-9]{16}|eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.)|PRIVATE KEY-----`)
	keyName = regexp.MustCompile(`(?i)(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|AUTHORIZATION|(API|ACCESS|SECRET|PRIVATE)KEY|(^|_)(KEY|PAT|PASS|AUTH))(_?[0-9]+|_BASE|_VALUE)?$`)
	// harmlessName matches the keys that are not secret.
	harmlessName = regexp.MustCompile(`(?i)(PUBLIC|PUBLISHABLE|CACHE|SORT|PRIMARY|PARTITION|IDEMPOTENCY|PROJECT|GPG)_?KEY`)
	pathForm     = regexp.MustCompile(`^(~|\.{1,2})?/[A-Za-z0-9_.-]{1,24}/[A-Za-z0-9_./ -]*$|^(~|\.{1,2})/`)
)

// Is reports whether a variable looks like a key.
func Is(name, value string) bool {
	if strings.HasPrefix(value, api.PlaceholderPrefix) {
		return false
	}
	if u, err := url.Parse(value); err == nil && u.Host != "" {
		if password, _ := u.User.Password(); len(password) >= minKeyBytes && !isLocal(u.Hostname()) {
			return true
		}
		return knownForm.MatchString(value)
	}
	return knownForm.MatchString(value) ||
		keyName.MatchString(name) && !harmlessName.MatchString(name) && len(value) >= minKeyBytes && !pathForm.MatchString(value)
}

// isLocal finds the databases that run in the sandbox itself.
func isLocal(host string) bool { return host == "localhost" || host == "127.0.0.1" || host == "::1" }

// Names returns the names of those NAME=value pairs that look like keys, and are no grant's placeholder.
func Names[T ~string](pairs []T, grants []api.SecretGrant) (names []string) {
	for _, pair := range pairs {
		name, value, _ := strings.Cut(string(pair), "=")
		if Is(name, value) && !slices.ContainsFunc(grants, func(grant api.SecretGrant) bool { return grant.Placeholder == value }) {
			names = append(names, name)
		}
	}
	return names
}

// Exposed is the refusal to put the named variables together with the open internet.
func Exposed(names []string) error {
	return api.Errorf(api.Denied, "the sandbox could read what looks like a key (%s) and send it to any host on the internet", strings.Join(names, ", ")).
		WithHint("Store it with `paddock secret set %[1]s --host HOST` and pass --secret %[1]s, or allow only the hosts that are needed.\nTo go on as it is, add --expose-keys.", names[0])
}
