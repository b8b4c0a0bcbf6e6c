//go:build linux

package secret

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

func TestLoginInAFileIsSharedWithItsProgram(t *testing.T) {
	server, dir := &tokenServer{}, t.TempDir()
	f := newFixture(t, server.serve)
	file := &api.OAuthFile{
		Path: filepath.Join(dir, "login.json"), Lock: filepath.Join(dir, "lock"),
		AccessToken: "login.access", RefreshToken: "login.refresh", ExpiresAtMS: "login.expires",
	}
	programWrites := func(n int) {
		text := fmt.Sprintf(`{"other": 12345678901234567890, "login": {"access": "access-%d", "refresh": "refresh-%[1]d", "expires": %d}}`,
			n, f.now().Add(time.Hour).UnixMilli())
		if err := os.WriteFile(file.Path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	programWrites(0)
	login := api.SecretSpec{Hosts: []string{"example.com"}, OAuth: &api.OAuth{TokenURL: site + "/token", ClientID: "client", File: file}}
	grant := func() []api.SecretGrant {
		return must(f.Grant(t.Context(), []api.SecretGrant{{Name: "KEY", Inline: &login}}, nil))
	}
	sandboxes := [][]api.SecretGrant{grant(), grant()}
	allSend := func(want string, refreshes int) {
		t.Helper()
		for _, f.grants = range sandboxes {
			f.wantSent(want)
		}
		if got := int(server.asked.Load()); got != refreshes {
			t.Fatalf("%d refreshes, want %d", got, refreshes)
		}
	}
	allSend("access-0", 0)

	f.advance(time.Hour)
	stale := time.Now().Add(-2 * staleLock)
	if os.Mkdir(file.Lock, 0o700) != nil || os.Chtimes(file.Lock, stale, stale) != nil {
		t.Fatal("cannot leave a dead program's lock")
	}
	allSend("access-1", 1)
	saved := string(must(os.ReadFile(file.Path)))
	if !strings.Contains(saved, "refresh-1") || !strings.Contains(saved, "12345678901234567890") || len(must(os.ReadDir(dir))) != 1 {
		t.Fatalf("the file holds %s, among %v", saved, must(os.ReadDir(dir)))
	}

	programWrites(7)
	allSend("access-7", 1)

	if err := os.Remove(file.Path); err != nil {
		t.Fatal(err)
	}
	if err := f.try(); err == nil || !strings.Contains(err.Error(), "holds no login") {
		t.Errorf("after a logout: %v", err)
	}
}
