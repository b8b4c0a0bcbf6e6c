package audit

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/observed"
)

// Local is the address of a caller on the Unix socket.
const Local = "local"

const (
	maxMethodBytes  = 16
	maxPathBytes    = 300
	maxSubjectBytes = 1000
)

type subjects struct {
	mu    sync.Mutex
	names []string
	// team and key are set by Credit.
	team, key string
}

type subjectsKey struct{}

// Subject names, in the request's entry, something that its path does not: what it made, above all.
// Call it before the reply begins.
func Subject(ctx context.Context, name string) {
	if s, ok := ctx.Value(subjectsKey{}).(*subjects); ok {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.names = append(s.names, name)
	}
}

// Credit says whose token a request has shown, on a route that checks one itself: a team's, or an operator's key.
func Credit(ctx context.Context, team, key string) {
	if s, ok := ctx.Value(subjectsKey{}).(*subjects); ok {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.team, s.key = team, key
	}
}

type callerKey struct{}

// WithCaller says who makes the native API's requests under ctx.
func WithCaller(ctx context.Context, who api.AuditEvent) context.Context {
	return context.WithValue(ctx, callerKey{}, who)
}

// Caller is the user of the Unix socket, unless WithCaller says otherwise.
func Caller(ctx context.Context) api.AuditEvent {
	if who, ok := ctx.Value(callerKey{}).(api.AuditEvent); ok {
		return who
	}
	return api.AuditEvent{Remote: Local}
}

// Serve runs next, and records the request as made by who, unless it only reads. The entry
// is written before the reply begins. It has no query, header or body, where secrets travel.
// A nil log records nothing.
func (l *Log) Serve(w http.ResponseWriter, r *http.Request, next http.Handler, who api.AuditEvent) {
	if l == nil || r.Method == http.MethodGet || r.Method == http.MethodHead || r.Method == http.MethodOptions {
		next.ServeHTTP(w, r)
		return
	}
	made := &subjects{}
	observed.Serve(w, r.WithContext(context.WithValue(r.Context(), subjectsKey{}, made)), next, func(status int) {
		made.mu.Lock()
		defer made.mu.Unlock()
		who.Team, who.Key = cmp.Or(who.Team, made.team), cmp.Or(who.Key, made.key)
		if who.Team == "" && who.Key == "" && who.Remote != Local && status >= http.StatusMultipleChoices {
			return // a stranger must not be able to write here
		}
		who.Time, who.Status, who.Subject = time.Now().UTC(), status, cut(strings.Join(made.names, " "), maxSubjectBytes)
		who.Method, who.Path = cut(r.Method, maxMethodBytes), cut(r.URL.EscapedPath(), maxPathBytes)
		if err := l.Add(who); err != nil {
			slog.Error("cannot write to the audit log", "entry", who, "error", err)
		}
	})
}

func cut(text string, bytes int) string { return text[:min(len(text), bytes)] }
