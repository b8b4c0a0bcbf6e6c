//go:build linux

package e2b

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

const (
	maxRequestBytes = 4 << 20
	// retryWindow is how long a call may have taken for the SDK's three retries to fit in its minute.
	retryWindow = 10 * time.Second
)

// handler is a route. An error that it returns becomes the reply.
type handler func(w http.ResponseWriter, r *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	began := time.Now()
	err := h(w, r)
	if err == nil {
		return
	}
	var failure errorBody
	switch failure.Code, failure.Message = Explain(r, err); {
	case failure.Code == http.StatusServiceUnavailable && time.Since(began) < retryWindow:
		w.Header().Set("Retry-After", "1")
	case failure.Code == http.StatusServiceUnavailable, failure.Code == http.StatusTooManyRequests:
		w.Header().Set("Should-Retry", "false") // or the caller would see a timeout in place of the reason
	}
	_ = httpjson.Write(w, failure.Code, failure)
}

type errorBody struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

var errUnauthorized = api.Errorf(api.Denied, "the token or signature is missing, wrong or too old")

func describeError(err error) errorBody {
	failure := api.AsError(err)
	body := errorBody{failure.Kind.HTTPStatus(), failure.Message}
	if failure.Hint != "" {
		body.Message += ". " + failure.Hint
	}
	switch {
	case errors.Is(err, errUnauthorized):
		body.Code = http.StatusUnauthorized
	case failure.Kind == api.Unsupported:
		body.Code = http.StatusBadRequest
	}
	return body
}

func notImplemented(option string) *api.Error {
	return api.Errorf(api.Unsupported, "Paddock does not implement %s", option)
}

func readJSON(w http.ResponseWriter, r *http.Request, into any) error {
	return httpjson.Read(w, r, maxRequestBytes, "", into)
}

func noContent(w http.ResponseWriter, err error) error {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

// query reads a request's parameters, and keeps the first fault in err.
type query struct {
	values map[string][]string
	err    error
}

// readQuery refuses parameters other than the known ones.
func readQuery(r *http.Request, known ...string) *query {
	q := &query{values: r.URL.Query()}
	for _, name := range slices.Sorted(maps.Keys(q.values)) {
		if !slices.Contains(known, name) {
			q.err = notImplemented("the parameter " + strconv.Quote(name))
		}
	}
	return q
}

func (q *query) text(name string) string {
	if values := q.values[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

func (q *query) fail(name, wanted string) {
	if q.err == nil {
		q.err = api.Errorf(api.Invalid, "the parameter %s must be %s", name, wanted)
	}
}

func (q *query) number(name string, absent, most int64) int64 {
	if q.text(name) == "" {
		return absent
	}
	n, err := strconv.ParseInt(q.text(name), 10, 64)
	if err != nil || n < 0 || n > most {
		q.fail(name, "a whole number from 0 to "+strconv.FormatInt(most, 10))
		return absent
	}
	return n
}

func (q *query) oneOf(name string, choices ...string) string {
	text := q.text(name)
	if text != "" && !slices.Contains(choices, text) {
		wanted, _ := json.Marshal(choices)
		q.fail(name, "one of "+string(wanted))
	}
	return text
}

// orEmpty keeps a list from being written as null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
