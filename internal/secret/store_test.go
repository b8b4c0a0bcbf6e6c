//go:build linux

package secret

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

func TestStoreIsEncryptedAndBoundToNames(t *testing.T) {
	f := newFixture(t, nil)
	for _, file := range must(os.ReadDir(f.dir)) {
		data := string(must(os.ReadFile(filepath.Join(f.dir, file.Name()))))
		if strings.Contains(data, "0123456789") || strings.Contains(data, "example.com") || must(file.Info()).Mode() != 0o600 {
			t.Errorf("%s is in clear, or open to others", file.Name())
		}
	}
	must(0, os.Link(filepath.Join(f.dir, "KEY.secret"), filepath.Join(f.dir, "OTHER.secret")))
	f.restart()
	f.wantSent(value)
	if list := f.List(); list[0].State != api.SecretReady || list[1].State != api.SecretUnreadable {
		t.Errorf("after a file was copied to another name: %+v", list)
	}

	must(0, os.Remove(filepath.Join(f.dir, keyFile)))
	f.restart()
	if _, err := f.Grant(t.Context(), f.grants, nil); !api.IsKind(err, api.Denied) || len(f.Hosts(f.grants)) > 0 {
		t.Errorf("without the key: %v", err)
	}
	f.set(api.SecretSpec{Value: "made-up-again"})
	f.wantSent("made-up-again")
}

func TestBadSecretsAreRefusedAndLoseNothing(t *testing.T) {
	f := newFixture(t, nil)
	specs := []api.SecretSpec{
		{}, {Value: "abc"}, {Value: "sensitive\nline"}, {Value: "sensitive\x00"}, {Value: " sensitive"}, {Value: strings.Repeat("k", maxValueBytes+1)},
		{Value: "sensitive", Headers: []string{"host"}}, {Value: "sensitive", Headers: []string{"X-Key: sensitive"}},
		{Value: "sensitive", Query: []string{"key=sensitive"}}, {Value: "sensitive", MaxRequests: -1},
		{Value: "sensitive", ExpiresAt: time.Now().Add(-time.Hour)}, {Value: "sensitive", FromCommand: "true"},
		{FromCommand: "echo sensitive; echo sensitive >&2; false"}, {FromCommand: "echo sensitive; echo sensitive"}, {FromCommand: "head -c 99999 /dev/zero"},
		{OAuth: &api.OAuth{RefreshToken: "sensitive", TokenURL: "http://example.com"}}, {OAuth: &api.OAuth{TokenURL: site}},
	}
	for _, host := range []string{"*", "*.com", "@npm", "10.0.0.0/8", "example.com:*", "example.com/path", "GET example.com", "http://example.com", "https://u:sensitive@example.com", ""} {
		specs = append(specs, api.SecretSpec{Value: "sensitive", Hosts: []string{host}})
	}
	for i, spec := range specs {
		if _, err := f.Set(t.Context(), "KEY", spec); !api.IsKind(err, api.Invalid) || strings.Contains(err.Error(), "sensitive") {
			t.Errorf("spec %d: %v", i, err)
		}
	}
	for _, name := range []string{"", "../key", "inline-a", "A=sensitive", "NEW_WITHOUT_HOSTS"} {
		if _, err := f.Set(t.Context(), name, api.SecretSpec{Value: value}); !api.IsKind(err, api.Invalid) || strings.Contains(err.Error(), "sensitive") {
			t.Errorf("name %q: %v", name, err)
		}
	}
	f.wantSent(value)
}

func TestCapHoldsUnderConcurrencyAndRestart(t *testing.T) {
	f := newFixture(t, nil)
	f.set(api.SecretSpec{Value: value, MaxRequests: 10})
	first := f.together(4)
	f.restart()
	must(f.Rotate("KEY", "made-up-rotated"))
	if second := f.together(30); first != 4 || second != 6 || len(f.arrived()) != 10 || f.List()[0].State != api.SecretUsedUp {
		t.Fatalf("%d and then %d passed, and %d arrived", first, second, len(f.arrived()))
	}
	f.fetch(f.request("GET", site)) // one without the placeholder is not capped

	must(f.Set(t.Context(), "KEY", api.SecretSpec{Value: value}))
	if passed := f.together(12); passed != 10 {
		t.Errorf("a new value, which keeps the cap, let %d pass", passed)
	}
	f.set(api.SecretSpec{Value: value, MaxRequests: 10})
	must(0, os.Truncate(filepath.Join(f.dir, "KEY.count"), 0))
	if f.restart(); !api.IsKind(f.try(), api.Denied) {
		t.Error("a lost count opened the cap")
	}
}

func TestExpiry(t *testing.T) {
	f := newFixture(t, nil)
	f.set(api.SecretSpec{Value: value, ExpiresAt: time.Now().Add(time.Hour)})
	f.wantSent(value)
	f.advance(time.Hour)
	if err := f.try(); !api.IsKind(err, api.Denied) || !strings.Contains(err.Error(), "KEY expired") || len(f.arrived()) != 1 {
		t.Errorf("after the expiry: %v", err)
	}
}

func TestInlineSecretGoesWithItsLastSandbox(t *testing.T) {
	f := newFixture(t, nil)
	asked := []api.SecretGrant{{Name: "KEY", Variable: "OTHER", Inline: &api.SecretSpec{Hosts: []string{"example.com"}, Value: "made-up-inline"}}}
	f.grants = must(f.Grant(t.Context(), asked, nil))
	if kept := string(must(json.Marshal(f.grants))); strings.Contains(kept, "made-up") || len(f.List()) != 1 {
		t.Fatalf("the grants are %s, and the list %v", kept, f.List())
	}
	if env := Environment(f.grants); !slices.Equal(env, []string{"OTHER=" + placeholder}) {
		t.Errorf("the environment is %v", env)
	}
	orphan := must(f.Grant(t.Context(), asked, nil))
	f.restart()
	f.Sweep(f.grants)
	f.Release(f.grants, f.grants)
	f.wantSent("made-up-inline")
	f.Release(f.grants, nil)
	f.wantSent(placeholder)
	if left := must(filepath.Glob(filepath.Join(f.dir, inlinePrefix+"*"))); len(left) > 0 || len(f.Hosts(orphan)) > 0 || len(f.List()) != 1 {
		t.Errorf("left: %v and %v", left, f.List())
	}
}

func TestBadGrants(t *testing.T) {
	f := newFixture(t, nil)
	good := &api.SecretSpec{Hosts: []string{"example.com"}, Value: value}
	for i, grants := range [][]api.SecretGrant{
		{{Name: "MISSING"}}, {{Name: "KEY", Variable: "A=B"}}, {{Name: "KEY", Placeholder: "short"}}, {{Name: "A", InlineID: "KEY"}},
		{{Name: "KEY"}, {Name: "A", Variable: "KEY", Inline: good}},
		{{Name: "KEY"}, {Name: "A", Placeholder: placeholder + "x", Inline: good}},
		{{Name: "A", Inline: good}, {Name: "B", Inline: &api.SecretSpec{}}},
	} {
		if _, err := f.Grant(t.Context(), grants, nil); err == nil || len(f.all()) != 1 {
			t.Errorf("grants %d: %v, with %d secrets stored", i, err, len(f.all()))
		}
	}
	held := must(f.Grant(t.Context(), []api.SecretGrant{{Name: "KEY"}, {Name: "KEY", Variable: "ALSO"}}, nil))
	must(0, f.Remove("KEY"))
	must(f.Grant(t.Context(), held, held))
}

func TestLogIsRedacted(t *testing.T) {
	var log strings.Builder
	must(fmt.Fprintf(newFixture(t, nil).Redacting(&log), "unsolicited %q", value))
	must(fmt.Fprint(must(Open(t.TempDir())).Redacting(&log), ", and ", value))
	if want := `unsolicited "[secret]", and ` + value; log.String() != want {
		t.Errorf("got %s, want %s", &log, want)
	}
}
