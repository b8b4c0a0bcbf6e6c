package team

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/store"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t *testing.T, dir string) *Registry {
	t.Helper()
	db := must(store.Open(t.Context(), filepath.Join(dir, "db")))
	t.Cleanup(func() { db.Close() })
	return must(Open(t.Context(), db, filepath.Join(dir, "seed")))
}

func TestKeysAreStoredHashedAndRevocationLasts(t *testing.T) {
	ctx, dir := t.Context(), t.TempDir()
	r := open(t, dir)
	made, env := must(r.CreateKey(ctx, api.CreateKeyRequest{Team: "a"})), must(r.EnvKey(ctx, ""))
	var stored string
	for _, entry := range must(os.ReadDir(dir)) {
		stored += string(must(os.ReadFile(filepath.Join(dir, entry.Name()))))
	}
	for _, k := range []api.Key{made, env} {
		if !HoldsKey(k.Value) || strings.Contains(stored, k.Value[len(keyPrefix):]) || !strings.Contains(stored, hash(k.Value)) {
			t.Errorf("key %+v is not stored as its hash alone", k)
		}
	}
	call, done, err := r.Authenticate(ctx, made.Value)
	if err != nil || From(call).Name != "a" {
		t.Fatal(err)
	}
	defer done()
	if must(r.Revoke(ctx, made.ID)); !errors.Is(context.Cause(call), ErrRevoked) {
		t.Error("a call outlived its key")
	}

	r = open(t, dir)
	for _, value := range []string{made.Value, "", env.ID, hash(env.Value)} {
		if _, _, err := r.Authenticate(ctx, value); err == nil {
			t.Errorf("%q passed as a key", value)
		}
	}
	if again := must(r.EnvKey(ctx, api.DefaultTeam)); again.Value != env.Value {
		t.Error("the key of `env` changed")
	}
	if must(r.Revoke(ctx, env.Value)); must(r.EnvKey(ctx, "")).Value == env.Value {
		t.Error("`env` gives a revoked key")
	}
}

func TestAQuotaIsExactUnderConcurrentCalls(t *testing.T) {
	r := open(t, t.TempDir())
	must(r.Set(t.Context(), "a", api.TeamLimits{Quota: api.Resources{Sandboxes: 10}}))
	var made, refused atomic.Int64
	held := func() api.Resources { return api.Resources{Sandboxes: int(made.Load())} }
	var callers sync.WaitGroup
	for i := range 60 {
		callers.Go(func() {
			release, err := r.Reserve(t.Context(), "a", api.Resources{Sandboxes: 1, CPUs: 2}, held)
			if err != nil {
				refused.Add(1)
				return
			}
			defer release()
			if i%3 != 0 { // the others fail, and must leave their place free
				made.Add(1)
			}
		})
	}
	if callers.Wait(); made.Load() != 10 || refused.Load() < 30 {
		t.Errorf("made %d and refused %d", made.Load(), refused.Load())
	}
}

func TestAReservationCountsBeforeItsSandboxExists(t *testing.T) {
	r := open(t, t.TempDir())
	must(r.Set(t.Context(), "a", api.TeamLimits{Quota: api.Resources{MemoryBytes: 1 << 30}}))
	want, none := api.Resources{MemoryBytes: 600 << 20}, func() api.Resources { return api.Resources{} }
	release := must(r.Reserve(t.Context(), "a", want, none))
	impatient, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := r.Reserve(impatient, "a", want, none); err == nil {
		t.Error("two were admitted")
	}
	release()
	must(r.Reserve(impatient, "a", want, none))()
}

func TestBadTeamsAreRefused(t *testing.T) {
	r := open(t, t.TempDir())
	for name, limits := range map[string]api.TeamLimits{
		"": {}, "../x": {}, "A": {}, "a-": {}, strings.Repeat("a", 33): {}, "a": {RequestsPerSecond: -1}, "b": {Quota: api.Resources{CPUs: -1}},
	} {
		if _, err := r.Set(t.Context(), name, limits); !api.IsKind(err, api.Invalid) {
			t.Errorf("%q with %+v: %v", name, limits, err)
		}
	}
}
