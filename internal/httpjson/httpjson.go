// Package httpjson reads and writes the JSON bodies of Paddock's HTTP servers.
package httpjson

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
)

// Read refuses unknown fields, so that nothing asked for is silently dropped. An empty body leaves
// into as it is. The hint goes with a body that cannot be understood.
func Read(w http.ResponseWriter, r *http.Request, maxBytes int64, hint string, into any) error {
	decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBytes))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return api.Errorf(api.Invalid, "the request is larger than %d MiB", large.Limit>>20).WithHint("Send large data as a file.")
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return api.Errorf(api.Invalid, "bad request body: %.300s", err.Error()).WithHint("%s", hint)
	}
	return nil
}

// Write answers with a value. If it fails, nothing has been written.
func Write(w http.ResponseWriter, status int, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_, _ = w.Write(append(data, '\n')) // a caller that has gone needs no reply
	return nil
}
