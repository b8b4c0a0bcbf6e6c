//go:build linux

package sandbox

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/bucket"
	"github.com/paddock-sandbox/paddock/internal/config"
)

// A drain archives several sandboxes at once, and may hand one over while the notes are being gone through.
func TestANoteThatWasStruckSinceItWasListedDeletesNothing(t *testing.T) {
	var calls atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		calls.Add(1)
		w.WriteHeader(http.StatusForbidden)
	}))
	defer server.Close()
	store, err := bucket.FromSettings(config.Settings{
		{Key: config.Bucket, Value: "s3://test"}, {Key: config.BucketEndpoint, Value: server.URL}, {Key: config.BucketRegion, Value: "test"},
		{Key: config.BucketAccessKey, Value: "made-up"}, {Key: config.BucketSecretKey, Value: "made-up"},
	})
	m, at := &Manager{Config: Config{Bucket: store, Clustered: true}, open: t.Context()}, shelf{"aaaaaaaaaaaa", "bbbbbbbbbbbb"}
	m.host = func() (hostRef, error) { return hostRef{}, nil }
	if m.cold.dir = t.TempDir(); err != nil {
		t.Fatal(err)
	}
	if err := m.tidyNote(at); err != nil || calls.Load() > 0 {
		t.Errorf("without the note: %v, after %d calls", err, calls.Load())
	}
	if err := m.cold.note(at); err != nil {
		t.Fatal(err)
	}
	if _ = m.tidyNote(at); calls.Load() == 0 {
		t.Error("with the note, the bucket was not asked")
	}
}
