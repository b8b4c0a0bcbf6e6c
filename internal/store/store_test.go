//go:build linux

package store

import (
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

func open(t *testing.T, path string) *Store {
	s, err := openAt(t.Context(), path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.Close() })
	return s
}

func TestRowsSurviveReopening(t *testing.T) {
	path := filepath.Join(t.TempDir(), "odd ?name#%20.db")
	s := open(t, path)
	rows := []Sandbox{
		{ID: "a", State: api.Starting, CreatedAt: time.Unix(1, 2).UTC(), Details: []byte(`{}`)},
		{ID: "b", State: api.Running, CreatedAt: time.Unix(3, 4).UTC(), Details: []byte(`{}`)},
		{ID: "a", Name: "'; --", State: api.Stopped, CreatedAt: time.Unix(1, 2).UTC(), Details: []byte(`{"k":1}`)},
	}
	for _, row := range rows {
		if err := s.PutSandbox(t.Context(), row); err != nil {
			t.Fatal(err)
		}
	}
	if err := s.DeleteSandbox(t.Context(), "b"); err != nil {
		t.Fatal(err)
	}
	s.Close()
	got, err := open(t, path).Sandboxes(t.Context())
	if err != nil || !reflect.DeepEqual(got, rows[2:]) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestANewerDatabaseIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	s := open(t, path)
	if _, err := s.db.ExecContext(t.Context(), `INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, TRUE)`); err != nil {
		t.Fatal(err)
	}
	if _, err := openAt(t.Context(), path); !api.IsKind(err, api.Unsupported) {
		t.Errorf("got %v", err)
	}
}
