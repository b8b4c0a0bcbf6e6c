//go:build linux

package envd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/e2b"
)

// verdict is how a failure is told: by Connect's code, and by a status.
type verdict struct {
	code   string
	status int
}

var verdicts = map[api.Kind]verdict{
	api.Invalid:     {"invalid_argument", http.StatusBadRequest},
	api.NotFound:    {"not_found", http.StatusNotFound},
	api.Conflict:    {"already_exists", http.StatusConflict},
	api.Denied:      {"unauthenticated", http.StatusUnauthorized},
	api.Exhausted:   {"resource_exhausted", http.StatusTooManyRequests},
	api.Unsupported: {"unimplemented", http.StatusNotImplemented},
	api.Unavailable: {"unavailable", http.StatusServiceUnavailable},
}

var errWrongType = errors.New("unsupported Content-Type")

func verdictOn(err error) verdict {
	switch {
	case errors.Is(err, errWrongType):
		return verdict{"unimplemented", http.StatusUnsupportedMediaType}
	case errors.Is(err, e2b.ErrGone):
		return verdict{"unavailable", http.StatusBadGateway}
	case errors.Is(err, context.DeadlineExceeded):
		return verdict{"deadline_exceeded", http.StatusGatewayTimeout}
	}
	return cmp.Or(verdicts[api.AsError(err).Kind], verdict{"internal", http.StatusInternalServerError})
}

func connectError(err error) object {
	return object{"code": verdictOn(err).code, "message": err.Error()}
}

// failHTTP is for the routes that are not Connect's.
func failHTTP(w http.ResponseWriter, err error) {
	status := verdictOn(err).status
	if api.IsKind(err, api.Exhausted) {
		status = http.StatusInsufficientStorage
	}
	reply(w, status, object{"code": status, "message": err.Error()})
}

// object is a JSON object that is only written.
type object = map[string]any

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // a caller that has gone needs no reply
}
