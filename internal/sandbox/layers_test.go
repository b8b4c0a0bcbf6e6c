//go:build linux

package sandbox

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/meter"
	"github.com/paddock-sandbox/paddock/internal/saved"
	"github.com/paddock-sandbox/paddock/internal/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// stoppedBox returns a manager with no driver, and its one sandbox.
func stoppedBox(t *testing.T) (*Manager, *box) {
	t.Helper()
	m := &Manager{byID: map[string]*box{}, byName: map[string]*box{}, snapshots: map[string]*snapshot{}}
	m.Dirs.Data = t.TempDir()
	var err error
	m.Store, err = store.Open(t.Context(), filepath.Join(m.Dirs.Data, "db"))
	must(t, err)
	t.Cleanup(func() { _ = m.Store.Close() })
	m.Meter = meter.New(m.Store, meter.Rates{})
	m.Layers, err = saved.OpenLayers(filepath.Join(m.Dirs.Data, "layers"))
	must(t, err)
	b := m.newBox("box", "", time.Now())
	b.record = record{State: api.Stopped, Created: true}
	must(t, m.add(b))
	return m, b
}

func writeInTop(t *testing.T, m *Manager, b *box, name string) {
	t.Helper()
	top := m.layerDirs(b, b.snapshot())[0]
	must(t, os.MkdirAll(top, 0o700))
	must(t, os.WriteFile(filepath.Join(top, name), nil, 0o600))
}

func TestAPinThatFailedHalfWayLosesNoLayer(t *testing.T) {
	m, b := stoppedBox(t)
	writeInTop(t, m, b, "first")
	shared := m.Layers.Dir("")
	must(t, os.Remove(shared))
	must(t, os.WriteFile(shared, nil, 0o600)) // the layer cannot be moved there
	if m.pin(t.Context(), b, nil) == nil {
		t.Fatal("the pin did not fail")
	}
	must(t, os.Remove(shared))
	must(t, os.Mkdir(shared, 0o700))
	writeInTop(t, m, b, "second")
	must(t, m.pin(t.Context(), b, nil))
	for level, name := range []string{"second", "first"} {
		_, err := os.Stat(filepath.Join(m.Layers.Dir(b.snapshot().Pinned[level]), name))
		must(t, err)
	}
}

func TestAMergeLeavesAReaderItsLayers(t *testing.T) {
	m, b := stoppedBox(t)
	for range mergeAbove + 1 {
		writeInTop(t, m, b, "file")
		must(t, m.pin(t.Context(), b, nil))
	}
	wantLayers := func(count int) {
		t.Helper()
		if layers, _ := os.ReadDir(m.Layers.Dir("")); len(layers) != count {
			t.Fatalf("there are %d layers, not %d", len(layers), count)
		}
	}
	rec, letGo := m.holdLayers(b)
	rec.Pinned = m.shorten(b.id, rec.Pinned)
	must(t, m.commit(t.Context(), b, rec))
	wantLayers(mergeAbove + 2)
	letGo()
	wantLayers(1)
}

func TestAHalfDoneRollbackIsNeitherCopiedNorFinishedFromANamesake(t *testing.T) {
	m, b := stoppedBox(t)
	b.record.RollingBack, b.record.Pinned = "ready", []string{"earlier"}
	m.snapshots["ready"] = &snapshot{Record: record{Pinned: []string{"later"}}}
	if _, err := m.capture(t.Context(), b.id, true); !api.IsKind(err, api.Conflict) {
		t.Errorf("a copy: %v", err)
	}
	if err := m.resumeRollback(t.Context(), b); !api.IsKind(err, api.Conflict) {
		t.Errorf("going on: %v", err)
	}
}
