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

func bucketServedBy(t *testing.T, handler http.HandlerFunc) *bucket.Bucket {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	served, err := bucket.FromSettings(config.Settings{
		{Key: config.Bucket, Value: "s3://test"}, {Key: config.BucketEndpoint, Value: server.URL}, {Key: config.BucketRegion, Value: "test"},
		{Key: config.BucketAccessKey, Value: "made-up"}, {Key: config.BucketSecretKey, Value: "made-up"},
	})
	if err != nil {
		t.Fatal(err)
	}
	return served
}

// A drain archives several sandboxes at once, and may hand one over while the notes are being gone through.
func TestANoteThatWasStruckSinceItWasListedDeletesNothing(t *testing.T) {
	var calls atomic.Int64
	store := bucketServedBy(t, func(w http.ResponseWriter, _ *http.Request) {
		calls.Add(1)
		w.WriteHeader(http.StatusForbidden)
	})
	m, at := &Manager{Config: Config{Bucket: store, Clustered: true}, open: t.Context()}, shelf{"aaaaaaaaaaaa", "bbbbbbbbbbbb"}
	m.host = func() (hostRef, error) { return hostRef{}, nil }
	m.cold.dir = t.TempDir()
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
