package edge

import (
	"context"
	"log"
	"log/slog"
	"net/http"
	"strings"
	"time"
)

const maxLoggedBytes = 300

// Exchange is a request whose reply has begun.
type Exchange struct {
	// Plane is "api", "service" (commands, files and code) or "port".
	Plane string
	// Team is set if the request came with a key.
	Team   string
	Status int
	// Wait is the time until the reply began.
	Wait time.Duration
}

type exchangeKey struct{}

func exchangeOf(ctx context.Context) *Exchange {
	if exchange, ok := ctx.Value(exchangeKey{}).(*Exchange); ok {
		return exchange
	}
	return &Exchange{}
}

// logExchange leaves out the query, which may hold a signature, and the paths of a guest's own servers.
func logExchange(r *http.Request, target Target, e *Exchange) {
	level := slog.LevelDebug
	if e.Plane == planeAPI && (r.Method != http.MethodGet || e.Status >= http.StatusBadRequest) {
		level = slog.LevelInfo
	}
	if !slog.Default().Enabled(r.Context(), level) {
		return
	}
	fields := []any{"plane", e.Plane, "method", short(r.Method), "status", e.Status, "ms", e.Wait.Milliseconds(), "remote", r.RemoteAddr}
	if e.Plane != planePort {
		fields = append(fields, "path", short(r.URL.EscapedPath()))
	}
	if e.Team != "" {
		fields = append(fields, "team", e.Team)
	}
	if target.SandboxID != "" {
		fields = append(fields, "sandbox", short(target.SandboxID), "port", target.Port)
	}
	slog.Log(r.Context(), level, "request", fields...)
}

func short(text string) string { return text[:min(len(text), maxLoggedBytes)] }

// httpLog takes package http's messages. All but a panic are about what a stranger or a guest did.
func httpLog() *log.Logger { return log.New(httpLogWriter{}, "", 0) }

type httpLogWriter struct{}

func (httpLogWriter) Write(line []byte) (int, error) {
	text, level := strings.TrimSpace(string(line)), slog.LevelDebug
	if strings.HasPrefix(text, "http: panic serving") || strings.HasPrefix(text, "http: Accept error") {
		level = slog.LevelError
	}
	slog.Log(context.Background(), level, "http", "error", text)
	return len(line), nil
}
