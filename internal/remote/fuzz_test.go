package remote

import (
	"strings"
	"testing"
)

func FuzzAddress(f *testing.F) {
	for _, seed := range []string{"ssh://me@server:22/~/bin/paddock", "https://[fe80::1%25eth0]:443/", "http://localhost", "ssh://-oProxyCommand=x"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		u, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(u.String()); err != nil || again.String() != u.String() {
			t.Fatalf("%q became %s, then %v: %v", text, u, again, err)
		}
		for _, word := range []string{u.Hostname(), u.User.Username(), u.Path} {
			if strings.HasPrefix(word, "-") || strings.ContainsAny(word, " \t\n'\"`$;&|<>()\\*?") {
				t.Fatalf("ssh or a shell would act on %q, from %q", word, text)
			}
		}
	})
}
