package httpjson

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

func TestReadRefusesBriefly(t *testing.T) {
	for body, want := range map[string]string{
		``:              "",
		`{"name":"a"}`:  "",
		`{"shape":"a"}`: `unknown field "shape"`,
		`{"` + strings.Repeat("k", 5000) + `":1}`:       "unknown field",
		`{"name":"` + strings.Repeat("a", 1<<20) + `"}`: "larger than 1 MiB",
	} {
		var into struct{ Name string }
		err := Read(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)), 1<<20, "Reload.", &into)
		if want == "" && err != nil || want != "" && (!api.IsKind(err, api.Invalid) || !strings.Contains(err.Error(), want) || len(err.Error()) > 400) {
			t.Errorf("%.20s: got %v, want %q", body, err, want)
		}
	}
}
