//go:build linux

package secret

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

func basic(credentials string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
}

func TestValueGoesWhereItIsDeclared(t *testing.T) {
	f := newFixture(t, nil)
	for _, c := range [][3]string{
		{"Authorization", "Bearer " + placeholder, "Bearer " + value},
		{"x-api-key", placeholder, value},
		{"Authorization", basic("git:" + placeholder), basic("git:" + value)},
		{"Authorization", basic(placeholder + ":"), basic(value + ":")},
		{"Authorization", basic(placeholder), basic(value)},
		{"Authorization", basic("git:other"), basic("git:other")},
		{"User-Agent", placeholder, placeholder},
		{"Cookie", basic(placeholder), basic(placeholder)},
	} {
		request := f.request(http.MethodGet, site, c[0], c[1])
		response, used, err := f.RoundTrip(f.grants, f.upstream, request)
		must(response, err).Body.Close()
		if got := f.last().Header.Get(c[0]); got != c[2] || (len(used) == 1) != (c[1] != c[2]) {
			t.Errorf("%s: %s arrived as %q, using %v", c[0], c[1], got, used)
		}
		if request.Header.Get(c[0]) != c[1] || response.Request != request {
			t.Errorf("%s: the caller can see the changed request", c[0])
		}
	}
	f.fetch(f.request(http.MethodGet, fmt.Sprintf("%s/%s?z=%%41&key=%[2]s&q=%[2]s", site, placeholder)))
	if got, want := f.last().RequestURI, fmt.Sprintf("/%s?z=%%41&key=%s&q=%[1]s", placeholder, url.QueryEscape(value)); got != want {
		t.Errorf("the server got %s, want %s", got, want)
	}

	f.set(api.SecretSpec{Value: value, Headers: []string{"x-own"}})
	f.fetch(f.request(http.MethodGet, site+"?key="+placeholder, "X-Own", placeholder, "Authorization", placeholder))
	if got := f.last(); got.Header.Get("X-Own") != value || got.Header.Get("Authorization") != placeholder || got.URL.Query().Get("key") != placeholder {
		t.Errorf("with a header of its own, the server got %v %v", got.URL, got.Header)
	}
}

func TestValueGoesOnlyToItsHosts(t *testing.T) {
	f := newFixture(t, nil)
	f.set(api.SecretSpec{Value: value, Hosts: []string{"Example.COM.", "*.api.example.com:8443", "bücher.example"}})
	for target, want := range map[string]string{
		"GET example.com": value, "POST EXAMPLE.com.:443": value, "GET a.api.example.com:8443": value, "GET xn--bcher-kva.example": value,
		"GET example.com:8443": placeholder, "GET sub.example.com": placeholder, "GET example.com.other.example": placeholder,
		"GET api.example.com:8443": placeholder, "GET xapi.example.com:8443": placeholder, "GET a.api.example.com": placeholder,
		"TRACE example.com": placeholder, "track example.com": placeholder,
	} {
		method, host, _ := strings.Cut(target, " ")
		f.fetch(f.request(method, "https://"+host, "X-Api-Key", placeholder))
		if got := f.last().Header.Get("X-Api-Key"); got != want {
			t.Errorf("%s got %q", target, got)
		}
	}
	fronted := f.request(http.MethodGet, site, "X-Api-Key", placeholder)
	fronted.Host = "other.example"
	if f.fetch(fronted); f.last().Header.Get("X-Api-Key") != placeholder {
		t.Error("the value went out under another Host")
	}
	if f.newExchange(f.grants, f.request(http.MethodGet, "http://example.com:443")) != nil {
		t.Error("plain HTTP can have the value")
	}
	f.grants = nil
	f.wantSent(placeholder)
}

func TestTwoSecretsShareBasicCredentials(t *testing.T) {
	f := newFixture(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Header.Get("Authorization")) })
	const shaped = "sk-shaped.placeholder"
	inline := &api.SecretSpec{Hosts: []string{"example.com"}, Value: "made-up-user"}
	f.grants = must(f.Grant(t.Context(), append(f.grants, api.SecretGrant{Name: "USER", Placeholder: shaped, Inline: inline}), nil))
	sent := basic(shaped + ":" + placeholder)
	_, echo := f.fetch(f.request(http.MethodGet, site, "Authorization", sent))
	if got := f.last().Header.Get("Authorization"); got != basic("made-up-user:"+value) || echo != sent {
		t.Errorf("the server got %q, and the guest %q", got, echo)
	}
}

func TestRequestCannotMultiplyTheValue(t *testing.T) {
	f := newFixture(t, nil)
	f.set(api.SecretSpec{Value: "made-up", Query: []string{"key"}})
	twice := placeholder + placeholder
	f.fetch(f.request(http.MethodGet, site+"?key="+twice+"&key="+twice, "X-Api-Key", twice, "X-Api-Key", twice))
	if got := fmt.Sprint(f.last().URL, f.last().Header); strings.Count(got, "made-up") != 2 {
		t.Errorf("want it once in each place: %s", got)
	}
}
