package client

import (
	"slices"
	"testing"
)

func TestDaemonGetsOnlyTheVariablesItNeeds(t *testing.T) {
	needed := []string{"PATH=/bin", "PADDOCK_HOME=/state", "XDG_RUNTIME_DIR=/run", "https_proxy=p", "SSL_CERT_FILE=/ca"}
	got := daemonEnviron(append([]string{"API_KEY=k", "SSH_AUTH_SOCK=/s", "LD_PRELOAD=/l", "PATHS=x"}, needed...))
	if !slices.Equal(got, needed) {
		t.Errorf("got %q", got)
	}
	if daemonEnviron([]string{"API_KEY=k"}) == nil {
		t.Error("a nil environment makes the daemon inherit all of it")
	}
}
