package httpjson

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

func TestReadRefusesBriefly(t *testing.T) {
	for body, want := range map[string]string{
		``:             "",
		`{"name":"a"}`: "",
		`{"nmae":"a"}`: `unknown field "nmae"`,
		`{"` + strings.Repeat("k", 5000) + `":1}`:       "unknown field",
		`{"name":"` + strings.Repeat("a", 1<<20) + `"}`: "larger than 1 MiB",
	} {
		var into struct{ Name string }
		err := Read(httptest.NewRecorder(), httptest.NewRequest("POST", "/", strings.NewReader(body)), 1<<20, "Reload.", &into)
		if want == "" && err != nil || want != "" && (!api.IsKind(err, api.Invalid) || !strings.Contains(err.Error(), want) || len(err.Error()) > 400) {
			t.Errorf("%.20s: got %v, want %q", body, err, want)
		}
	}
}
