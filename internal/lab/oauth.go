//go:build linux

package lab

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
)

// OAuth is a token endpoint with one login. As the real ones do, it takes each
// refresh token once, and ends the login if one comes again.
type OAuth struct {
	mu              sync.Mutex
	access, refresh string
	issued          []string
	refreshes       int
}

// LogIn starts a login, as the user would in a browser.
func (o *OAuth) LogIn() (access, refresh string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.rotate()
	return o.access, o.refresh
}

func (o *OAuth) rotate() {
	o.access, o.refresh = "lab-access-"+rand.Text(), "lab-refresh-"+rand.Text()
	o.issued = append(o.issued, o.access, o.refresh)
}

// Expire ends the access token early.
func (o *OAuth) Expire() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.access = ""
}

// Accepts reports whether token is the present access token.
func (o *OAuth) Accepts(token string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return token != "" && token == o.access
}

// RefreshToken is the only one that would work now, or empty if the login has ended.
func (o *OAuth) RefreshToken() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.refresh
}

// Issued returns every token so far.
func (o *OAuth) Issued() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.issued)
}

// Refreshes counts those that succeeded.
func (o *OAuth) Refreshes() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.refreshes
}

// ServeHTTP answers a refresh, sent as JSON or as a form.
func (o *OAuth) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request := map[string]string{"grant_type": r.PostFormValue("grant_type"), "refresh_token": r.PostFormValue("refresh_token")}
	_ = json.NewDecoder(r.Body).Decode(&request) // a form has been read already
	o.mu.Lock()
	defer o.mu.Unlock()
	if token := request["refresh_token"]; request["grant_type"] != "refresh_token" || token == "" || token != o.refresh {
		if slices.Contains(o.issued, token) {
			o.access, o.refresh = "", ""
		}
		replyJSON(w, http.StatusBadRequest, object{"error": "invalid_grant"})
		return
	}
	o.rotate()
	o.refreshes++
	replyJSON(w, http.StatusOK, object{"access_token": o.access, "refresh_token": o.refresh, "token_type": "Bearer", "expires_in": 3600})
}
