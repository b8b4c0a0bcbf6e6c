package remote

import (
	"slices"
	"strings"
	"testing"
)

func TestAnAddressCannotCarryAnOptionACommandOrAKey(t *testing.T) {
	for _, text := range []string{
		"ssh://-oProxyCommand=x", "ssh://-l@server", "ssh://me:hunter2@server", "ssh://server/bin/p;id", "ssh://server/$(id)", "ssh://a%20b@server",
		"ssh://server:0", "ssh://server:70000", "ssh://", "ssh:server", "server", "me@server", "ftp://server", "",
		"https://hunter2@server", "https://server/path", "https://server?key=hunter2", "http://server.test", "http://localhost.test",
	} {
		if _, err := Parse(text); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v", text, err)
		}
	}
	for _, text := range []string{"https://server.test:8443/", "http://127.0.0.1:7233", "http://localhost", " ssh://server "} {
		if _, err := Parse(text); err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
	for text, want := range map[string][]string{
		"ssh://server":                    {"--", "server", `sh -c 'PATH="$PATH:$HOME/.local/bin:/usr/local/bin"; exec paddock relay'`},
		"ssh://me@[::1]:2222/opt/paddock": {"-l", "me", "-p", "2222", "--", "::1", "/opt/paddock relay"},
		"ssh://server/~/bin/paddock":      {"--", "server", "~/bin/paddock relay"},
	} {
		u, err := Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		if got := sshArguments(u, false, false)[len(sshOptions):]; !slices.Equal(got, want) {
			t.Errorf("%s: %q", text, got)
		}
	}
}
