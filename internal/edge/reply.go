package edge

import (
	"encoding/json"
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
)

// Fail answers with an error, in the form that E2B's clients read.
func Fail(w http.ResponseWriter, err error) { failWith(w, api.AsError(err).Kind.HTTPStatus(), err) }

func failWith(w http.ResponseWriter, status int, err error) {
	failure := api.AsError(err)
	message := failure.Message
	if failure.Hint != "" {
		message += ". " + failure.Hint
	}
	reply(w, status, map[string]any{"code": status, "message": message})
}

func reply(w http.ResponseWriter, status int, body map[string]any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // a caller that has gone needs no reply
}
