package profile

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

const (
	redacted = "[removed by Paddock]"
	// minKeyLength keeps a dummy such as "ollama" from being redacted wherever the word occurs.
	minKeyLength = 8
)

var (
	// carrierName matches settings that run commands or reach servers, and so may hold a key in any form.
	carrierName = regexp.MustCompile(`(?i)^(hooks|mcp_?servers|command)$|helper$|headers$`)
	// credentialName matches the name of a setting or variable whose text is a credential.
	credentialName = regexp.MustCompile(`(?i)(^key|api.?key|access.?key|private.?key|token|secret|passw(or)?d|credentials?|authorization|cookie|_pin)($|[_-])`)
	// keyText matches the well-known kinds of key, and a password in a URL.
	keyText = regexp.MustCompile(`\b(sk-[\w-]{20,}|sk_live_\w{16,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|xox[a-z]-[\w-]{10,}|` +
		`AIza[\w-]{30,}|AKIA[A-Z0-9]{16}|npm_\w{30,}|hf_\w{30,}|ya29\.[\w-]{20,}|eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,})|` +
		`(?s:-----BEGIN [A-Z ]*PRIVATE KEY.*?(-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----|$))`)
	urlPassword = regexp.MustCompile(`(://[^\s/:@]+:)[^\s/@]+@`)
	// switchValue is all that is kept of an env block: DISABLE_TELEMETRY=1, a timeout.
	switchValue = regexp.MustCompile(`^(\d{1,7}|true|false)$`)

	credentialFiles = []string{
		".env", ".env.*", "*.env", "*.pem", "*.key", "*.p12", "*.pfx", "id_rsa*", "id_ecdsa*", "id_ed25519*", ".netrc", ".npmrc", ".pypirc",
		"*credentials", "*credentials.*", "auth.json", "token.json", "tokens.json", "secrets.*", "*.secret", "client_secret*", "oauth_creds.json",
		".mcp.json", ".ssh", ".aws", ".gnupg",
	}
)

// stripper takes credentials out of what is copied.
type stripper struct {
	// known are the user's keys for this agent, which are removed whatever they look like.
	known []string
	// dropped names the settings that a user would miss.
	dropped []string
}

func (s *stripper) know(key string) {
	if len(key) >= minKeyLength {
		s.known = append(s.known, key)
	}
}

func (s *stripper) redact(text string) string {
	for _, key := range s.known {
		text = strings.ReplaceAll(text, key, redacted)
	}
	return urlPassword.ReplaceAllString(keyText.ReplaceAllLiteralString(text, redacted), "${1}removed@")
}

func isCredentialFile(name string) bool { return matchesAny(credentialFiles, strings.ToLower(name)) }

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // a bad pattern matches nothing
		return matched
	})
}

// settings returns a copy of document that is fit for a sandbox.
func (s *stripper) settings(document map[string]any, rules settingsFile) map[string]any {
	wanted := map[string]any{}
	for name, item := range document {
		if rules.Keep == nil || slices.Contains(rules.Keep, name) {
			wanted[name] = item
		}
	}
	return s.table(wanted, "", rules.Drop)
}

func (s *stripper) table(table map[string]any, prefix string, drop []string) map[string]any {
	kept := map[string]any{}
	for name, item := range table {
		_, isText := item.(string)
		inner, isTable := item.(map[string]any)
		switch {
		case matchesAny(drop, prefix+name), isText && credentialName.MatchString(name), s.redact(name) != name:
		case carrierName.MatchString(name):
			if len(inner) > 0 && !slices.Contains(s.dropped, prefix+name) {
				s.dropped = append(s.dropped, prefix+name)
			}
		case isTable && name == "env":
			kept[name] = s.switchesOf(inner)
		default:
			if item, safe := s.item(item, prefix+name+".", drop); safe {
				kept[name] = item
			}
		}
	}
	return kept
}

func (s *stripper) item(item any, prefix string, drop []string) (_ any, safe bool) {
	switch item := item.(type) {
	case string:
		return item, s.redact(item) == item
	case map[string]any:
		return s.table(item, prefix, drop), true
	case []any:
		kept := []any{}
		for _, each := range item {
			if each, safe := s.item(each, prefix, drop); safe {
				kept = append(kept, each)
			}
		}
		return kept, true
	}
	return item, true
}

func (s *stripper) switchesOf(env map[string]any) map[string]any {
	kept := map[string]any{}
	for name, value := range env {
		if switchValue.MatchString(fmt.Sprint(value)) && !credentialName.MatchString(name) && s.redact(name) == name {
			kept[name] = value
		}
	}
	return kept
}
