package config

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
)

// The keys about secrets. A project needs approval for both.
var (
	Secret = &Key{Name: "secret", Usage: "use the stored secret `NAME`, and reach its hosts; NAME:VARIABLE renames it",
		List: true, parse: parseSecret}
	ExposeKeys = &Key{Name: "expose-keys", Usage: "accept keys in variables although the whole internet is allowed", Bare: "true",
		parse: parseBool, fallback: "false", harmless: either("false")}
)

var secretForm = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*(:[A-Za-z_][A-Za-z0-9_]*)?$`)

// parseSecret does not repeat a bad text, which may well be the key itself.
func parseSecret(text, _ string) (string, error) {
	if !secretForm.MatchString(text) {
		return "", errors.New("write NAME or NAME:VARIABLE, and no value; `paddock secret set NAME --host HOST` stores that")
	}
	return text, nil
}

// Grants returns the secrets that are asked for. Of two in one variable, the later counts.
func (s Settings) Grants() (grants []api.SecretGrant) {
	for _, text := range s.All(Secret) {
		var grant api.SecretGrant
		grant.Name, grant.Variable, _ = strings.Cut(text, ":")
		grants = slices.DeleteFunc(grants, func(earlier api.SecretGrant) bool { return earlier.Holder() == grant.Holder() })
		grants = append(grants, grant)
	}
	return grants
}
