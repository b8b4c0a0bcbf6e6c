//go:build linux

package e2e

import (
	"encoding/json"
	"path/filepath"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/store"
)

// eachRecord reads the sandboxes' rows. Only with no daemon may visit store them again.
func eachRecord(t *testing.T, e *Env, visit func(db *store.Store, row store.Sandbox, details map[string]any)) {
	t.Helper()
	db, err := store.Open(t.Context(), filepath.Join(e.PaddockHome, "paddock.db"))
	e.must(err)
	defer db.Close()
	rows, err := db.Sandboxes(t.Context())
	e.must(err)
	for _, row := range rows {
		var details map[string]any
		e.must(json.Unmarshal(row.Details, &details))
		visit(db, row, details)
	}
}

// Both are left as by a daemon that died during a wake. One guest then ran, wrote, and was lost.
func TestASaveIsNotRestoredOntoNewerFiles(t *testing.T) {
	e := New(t)
	wrote, untouched := e.Create(), e.Create()
	for _, id := range []string{wrote, untouched} {
		e.Must("exec", id, "--", "sh", "-c", "echo memory >/dev/shm/f; echo old >/tmp/f; touch -d tomorrow /tmp/future")
		e.Must("pause", id)
	}
	e.Must("daemon", "stop")
	eachRecord(t, e, func(db *store.Store, row store.Sandbox, details map[string]any) {
		row.State, details["waking_at"] = api.Starting, time.Now()
		var err error
		row.Details, err = json.Marshal(details)
		e.must(err)
		e.must(db.PutSandbox(t.Context(), row))
	})
	e.Shell("sleep 0.05; echo new >>" + filepath.Join(e.PaddockHome, "sandboxes", wrote, "layers/top/tmp/f")) // past a tick of the disk's clock
	e.Run("exec", untouched, "--", "cat", "/dev/shm/f").WantStdout("memory\n")
	e.Run("exec", wrote, "--", "true").WantStatus(125).WantInStderr("newer than its save", "paddock start")
	e.Must("start", wrote)
	e.Run("exec", wrote, "--", "cat", "/tmp/f").WantStdout("old\nnew\n")
}

// A stop on a full disk deletes the save, and may fail to record that.
func TestASandboxWhoseSaveIsGoneStartsFromItsFiles(t *testing.T) {
	e := New(t)
	id := e.Create()
	e.Must("exec", id, "--", "sh", "-c", "echo kept >/tmp/f")
	e.Must("pause", id)
	e.Must("daemon", "stop")
	e.Shell("rm -r " + filepath.Join(e.PaddockHome, "sandboxes", id, "memory"))
	if got := e.Inspect(id); got.State != api.Stopped || got.Reason == "" {
		t.Errorf("got %+v", got)
	}
	e.Run("exec", id, "--", "cat", "/tmp/f").WantStdout("kept\n")
}
