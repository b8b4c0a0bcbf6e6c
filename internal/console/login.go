package console

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

const (
	codeLifetime = 15 * time.Minute
	loginHint    = "Run `paddock ui` for a new link."
)

// digest is the key under which a credential is kept, so that the time of a look-up tells nothing of it.
type digest [sha256.Size]byte

func digestOf(credential string) digest { return sha256.Sum256([]byte(credential)) }

// logins trades a code, which a link carries and a browser's history keeps, for a token.
// The page sends that in a header. A cookie would go to every port of the host, and so to
// any sandbox's server behind `paddock port`.
type logins struct {
	mu       sync.Mutex
	codes    map[digest]time.Time // when each lapses
	sessions map[digest]session
}

// session is one browser's login. Its context ends at logout.
type session struct {
	ctx context.Context
	end context.CancelFunc
}

func (l *logins) newCode(now time.Time) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.codes == nil {
		l.codes, l.sessions = map[digest]time.Time{}, map[digest]session{}
	}
	maps.DeleteFunc(l.codes, func(_ digest, lapses time.Time) bool { return now.After(lapses) })
	code := rand.Text()
	l.codes[digestOf(code)] = now.Add(codeLifetime)
	return code
}

func (l *logins) redeem(code string, now time.Time) (token string, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lapses := l.codes[digestOf(code)]
	if delete(l.codes, digestOf(code)); !now.Before(lapses) {
		return "", false
	}
	token = rand.Text()
	ctx, end := context.WithCancel(context.Background())
	l.sessions[digestOf(token)] = session{ctx, end}
	return token, true
}

func (l *logins) find(r *http.Request) (s session, ok bool) {
	token, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	// A page can give a WebSocket no header but its list of protocols.
	if offered, isSocket := strings.CutPrefix(r.Header.Get("Sec-WebSocket-Protocol"), socketProtocol+","); isSocket {
		token = strings.TrimSpace(offered)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	s, ok = l.sessions[digestOf(token)]
	return s, ok && s.ctx.Err() == nil
}

func (c *console) logIn(w http.ResponseWriter, r *http.Request) error {
	var request struct {
		Code string `json:"code"`
	}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	token, ok := c.logins.redeem(request.Code, time.Now())
	if !ok {
		return api.Errorf(api.Denied, "this link has been used, or is too old").WithHint(loginHint)
	}
	return httpjson.Write(w, http.StatusOK, map[string]string{"token": token})
}

func (c *console) logOut(w http.ResponseWriter, r *http.Request) error {
	if s, ok := c.logins.find(r); ok {
		s.end()
	}
	return httpjson.Write(w, http.StatusOK, nil)
}

// loggedIn also cuts a call, such as a terminal, whose login ends.
func (c *console) loggedIn(next handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s, ok := c.logins.find(r)
		if !ok {
			w.Header().Set("WWW-Authenticate", "Bearer")
			fail(w, http.StatusUnauthorized, api.Errorf(api.Denied, "you are not logged in").WithHint(loginHint))
			return
		}
		ctx, cancel := s.bound(r.Context())
		defer cancel()
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// bound returns a context that ends with the session too.
func (s session) bound(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	stop := context.AfterFunc(s.ctx, cancel)
	return ctx, func() { stop(); cancel() }
}
