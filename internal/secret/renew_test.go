//go:build linux

package secret

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

func unauthorized(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }

func TestGuestCannotMakeACommandStorm(t *testing.T) {
	f := newFixture(t, unauthorized)
	runs, broken := filepath.Join(t.TempDir(), "runs"), filepath.Join(t.TempDir(), "broken")
	f.set(api.SecretSpec{FromCommand: fmt.Sprintf(`printf x >> %s; test ! -e %s && printf 'in-%%s-%%s\r\n' "$PWD" "$(cat %[1]s)"`, runs, broken)})
	f.together(20)
	f.wantSent("in-/-x")
	f.advance(rejectionPause)
	f.together(20)
	f.wantSent("in-/-xx")

	must(0, os.WriteFile(broken, nil, 0o600))
	f.advance(defaultRefresh)
	if passed := f.together(20); passed > 0 || len(must(os.ReadFile(runs))) != 3 {
		t.Errorf("with a failing command, %d requests passed, after the runs %s", passed, must(os.ReadFile(runs)))
	}
	must(0, os.Remove(broken))
	f.advance(failurePause)
	f.wantSent("in-/-xxxx")
}

func TestCommandPathLeavesOutProjects(t *testing.T) {
	if got := commandPath(".:bin::/p/node_modules/.bin:/p/.venv/bin:/usr/bin:/bin"); got != "/usr/bin:/bin" {
		t.Error(got)
	}
}

// tokenServer takes each refresh token once, as real ones do.
type tokenServer struct{ issued, asked atomic.Int32 }

func (s *tokenServer) serve(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/token" {
		return
	}
	s.asked.Add(1)
	fields := map[string]string{"refresh_token": r.PostFormValue("refresh_token"), "client_id": r.PostFormValue("client_id")}
	if r.Header.Get("Content-Type") == "application/json" {
		must(0, json.NewDecoder(r.Body).Decode(&fields))
	}
	if fields["refresh_token"] != fmt.Sprint("refresh-", s.issued.Load()) || fields["client_id"] != "client" {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"error": "invalid_grant", "error_description": %q}`, fields["refresh_token"])
		return
	}
	fmt.Fprintf(w, `{"access_token": "access-%d", "refresh_token": "refresh-%[1]d", "expires_in": 3600}`, s.issued.Add(1))
}

func TestLoginIsRefreshedOnceAndKept(t *testing.T) {
	for _, asJSON := range []bool{false, true} {
		server := &tokenServer{}
		f := newFixture(t, server.serve)
		login := api.SecretSpec{OAuth: &api.OAuth{
			AccessToken: "access-0", RefreshToken: "refresh-0", ExpiresAt: time.Now().Add(time.Hour),
			TokenURL: site + "/token", ClientID: "client", JSON: asJSON,
		}}
		f.set(login)
		f.wantSent("access-0")
		f.advance(time.Hour)
		if passed := f.together(20); passed != 20 || server.asked.Load() != 1 {
			t.Fatalf("%d requests passed, after %d refreshes", passed, server.asked.Load())
		}
		f.restart()
		f.set(login) // its refresh token is spent by now
		f.wantSent("access-1")
		f.advance(time.Hour)
		f.wantSent("access-2")

		server.issued.Store(99) // logged out elsewhere
		f.advance(time.Hour)
		f.together(20)
		if err := f.try(); err == nil || !strings.Contains(err.Error(), "invalid_grant") || strings.Contains(err.Error(), "refresh-") || server.asked.Load() != 3 {
			t.Errorf("after %d refreshes: %v", server.asked.Load(), err)
		}
	}
}

func TestRefreshFollowsNoRedirect(t *testing.T) {
	f := newFixture(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "https://other.example/", http.StatusTemporaryRedirect)
	})
	f.set(api.SecretSpec{OAuth: &api.OAuth{RefreshToken: "refresh-0", TokenURL: site + "/token"}})
	if err := f.try(); !api.IsKind(err, api.Unavailable) || len(f.arrived()) != 1 {
		t.Errorf("%v, after %d requests", err, len(f.arrived()))
	}
}

func TestExpiryOfAJWT(t *testing.T) {
	token := "e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"exp": 2000000000}`)) + ".sig"
	if jwtExpiry(token).Unix() != 2000000000 || !jwtExpiry("a.b.c").IsZero() {
		t.Error(jwtExpiry(token))
	}
}
