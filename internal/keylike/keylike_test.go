package keylike

import (
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

func TestKeysAreToldFromSettings(t *testing.T) {
	filler := strings.Repeat("x1Y", 12)
	keys := []string{
		"ANTHROPIC_API_KEY=made-up-value", "GITHUB_TOKEN=made-up-value", "PGPASSWORD=made-up-value", "apikey=made-up-value",
		"AWS_SECRET_ACCESS_KEY=/" + filler + "/+a", "SECRET_KEY_BASE=" + filler, "API_KEY_2=" + filler,
		"X=sk-" + filler, "X=ghp_" + filler, "HEADER=Bearer sk-" + filler, "X=AKIA" + strings.Repeat("A", 16),
		"X=eyJ" + filler + ".eyJ" + filler + ".sig", "X=-----BEGIN PRIVATE KEY-----\n", "DB=postgres://app:made-up-value@db.example.com/app",
	}
	settings := []string{
		"CI=1", "API_KEY=", "USE_TOKEN=true", "MAX_TOKENS=100000000", "TOKENIZERS_PARALLELISM=disabled", "MONKEY=capuchins",
		"TOKEN_URL=https://example.com/token", "GOOGLE_APPLICATION_CREDENTIALS=/home/me/key.json", "SSH_KEY=~/.ssh/id", "CACHE_KEY=" + filler,
		"BRANCH=task-" + filler, "COMMIT=" + strings.Repeat("ab", 20), "DB=postgres://postgres:postgres@localhost/app", "PWD=/some/where",
		"API_KEY=" + api.PlaceholderPrefix + "API_KEY-0123", "SHAPED=sk-placeholder" + filler,
	}
	grants := []api.SecretGrant{{Placeholder: "sk-placeholder" + filler}}
	for _, pair := range slices.Concat(keys, settings) {
		if got := len(Names([]string{pair}, grants)) == 1; got != slices.Contains(keys, pair) {
			t.Errorf("%q looks like a key: %v", pair, got)
		}
	}
}
