//go:build linux

package envd

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestOtherCodecsAndEncodingsGetConnectsStatuses(t *testing.T) {
	for header, want := range map[[2]string]int{
		{"application/json; charset=utf-8", ""}: http.StatusOK,
		{"application/proto", ""}:               http.StatusUnsupportedMediaType,
		{"application/connect+json", ""}:        http.StatusUnsupportedMediaType,
		{"application/json", "gzip"}:            http.StatusNotImplemented,
	} {
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", nil)
		request.Header = http.Header{"Content-Type": {header[0]}, "Content-Encoding": {header[1]}}
		got := http.StatusOK
		if err := (&call{r: request}).wantType(unaryType); err != nil {
			got = verdictOn(err).status
		}
		if got != want {
			t.Errorf("%q: status %d, want %d", header, got, want)
		}
	}
}

func TestFieldsGoByEitherOfTheirNames(t *testing.T) {
	for _, message := range []string{`{"path":"a","includeEntry":true}`, `{"path":"a","include_entry":true}`} {
		var got watchRequest
		if err := decode([]byte(message), &got); err != nil || got != (watchRequest{Path: "a", IncludeEntry: true}) {
			t.Errorf("%s: %+v, %v", message, got, err)
		}
	}
	for _, message := range []string{`{"include_entries":true}`, `{"path":"a"} {}`, ``} {
		if err := decode([]byte(message), new(watchRequest)); err == nil {
			t.Errorf("%q was taken", message)
		}
	}
}
