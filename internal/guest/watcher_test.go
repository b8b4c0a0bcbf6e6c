//go:build linux

package guest

import (
	"errors"
	"os"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

func TestAWatchFailsRatherThanDropEvents(t *testing.T) {
	w, err := newWatcher(&fileCall{File: wire.File{Path: t.TempDir()}})
	if err != nil {
		t.Fatal(err)
	}
	for range wire.MaxEvents {
		if err := w.push("earlier", wire.Written); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Mkdir(w.Path+"/one-more", 0o700); err != nil {
		t.Fatal(err)
	}
	w.run()
	if events, err := w.take(0); len(events) != wire.MaxEvents || err != nil {
		t.Errorf("before the overflow: %d events, %v", len(events), err)
	}
	if _, err := w.take(0); !errors.Is(err, errEventsLost) {
		t.Errorf("at the overflow: %v", err)
	}
}
