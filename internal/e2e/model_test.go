//go:build linux

package e2e

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
)

// model is what a sandbox must hold. Only its owner changes it; everyone else
// pauses, wakes and forks it meanwhile, none of which may show.
type model struct {
	id           string
	disk, memory string
}

// world is the sandboxes of all workers.
type world struct {
	t *testing.T
	c *client.Client

	mu  sync.Mutex
	ids []string
}

func (w *world) register(id string, exists bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ids = slices.DeleteFunc(w.ids, func(other string) bool { return other == id }); exists {
		w.ids = append(w.ids, id)
	}
}

func (w *world) anyID(r *rand.Rand) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.ids[r.IntN(len(w.ids))]
}

// write adds text on the disk and in memory, and checks all that is there.
// It wakes the sandbox as often as others pause it.
func (w *world) write(m *model, text string) error {
	m.disk, m.memory = m.disk+text, m.memory+text
	script := `printf %s "$0" | tee -a ~/disk /dev/shm/memory >/dev/null; cat ~/disk; echo; cat /dev/shm/memory`
	var out bytes.Buffer
	done := make(chan error, 1)
	go func() {
		_, err := w.c.Exec(w.t.Context(), m.id, api.Command{Argv: api.Texts([]string{"sh", "-c", script, text})}, client.Streams{Stdout: &out})
		done <- err
	}()
	var err error
	WaitFor(w.t, "a command", func() bool {
		select {
		case err = <-done:
			return true
		default:
			_, _ = w.c.Resume(w.t.Context(), m.id)
			return false
		}
	})
	if want := m.disk + "\n" + m.memory; err == nil && out.String() != want {
		return fmt.Errorf("it holds %q, want %q", out.String(), want)
	}
	return err
}

// meddle acts on a sandbox that may be in any state, or gone.
func (w *world) meddle(r *rand.Rand, id string) (string, error) {
	ctx := w.t.Context()
	var what string
	var err error
	switch r.IntN(3) {
	case 0:
		what = "pause"
		_, err = w.c.Pause(ctx, id)
	case 1:
		what = "resume"
		_, err = w.c.Resume(ctx, id)
	default:
		what = "fork"
		var forks []api.Sandbox
		if forks, err = w.c.Fork(ctx, id, api.ForkRequest{}); err == nil {
			err = w.c.Remove(ctx, forks[0].ID, true)
		}
	}
	if api.IsKind(err, api.NotFound) || what == "pause" && api.IsKind(err, api.Conflict) && strings.Contains(err.Error(), "is stopped") {
		err = nil
	}
	return what + " " + id, err
}

// step does one thing, to the worker's own sandbox or to anyone's.
func (w *world) step(r *rand.Rand, m *model, snapshots map[string]model, name string) (what string, err error) {
	ctx := w.t.Context()
	switch op := r.IntN(12); {
	case op < 5:
		return w.meddle(r, w.anyID(r))
	case op == 5:
		_, err = w.c.Stop(ctx, m.id)
		what, m.memory = "stop", ""
	case op == 6:
		filesOnly := r.IntN(3) == 0
		var forks []api.Sandbox
		if forks, err = w.c.Fork(ctx, m.id, api.ForkRequest{FilesOnly: filesOnly}); err != nil {
			return "fork", err
		}
		w.register(forks[0].ID, true)
		w.register(m.id, false)
		what, err, m.id = "move to a fork", w.c.Remove(ctx, m.id, true), forks[0].ID
		if filesOnly {
			m.memory = ""
		}
	case op == 7:
		_, err = w.c.Snapshot(ctx, m.id, api.SnapshotRequest{Name: name})
		what, snapshots["latest"] = "snapshot", model{id: name, disk: m.disk, memory: m.memory}
	case op == 8 && snapshots["latest"].id != "":
		kept := snapshots["latest"]
		_, err = w.c.Rollback(ctx, m.id, kept.id)
		what, m.disk, m.memory = "rollback", kept.disk, kept.memory
	default:
		what, err = "write", w.write(m, name+",")
	}
	return what, err
}

func TestConcurrentOperationsFollowTheModel(t *testing.T) {
	const workers, steps = 4, 40
	e := NewOrdinary(t)
	w := &world{t: t, c: e.Client()}
	models := make([]*model, workers)
	for i := range models {
		models[i] = &model{id: e.Create("--idle", "400ms")}
		w.register(models[i].id, true)
	}
	var all sync.WaitGroup
	for i, m := range models {
		all.Go(func() {
			r, snapshots := rand.New(rand.NewPCG(uint64(i), 4)), map[string]model{}
			var history []string
			for step := range steps {
				what, err := w.step(r, m, snapshots, fmt.Sprintf("w%ds%d", i, step))
				if history = append(history, what); err != nil {
					t.Errorf("worker %d: %v\nafter %s", i, err, strings.Join(history, "; "))
					return
				}
			}
		})
	}
	all.Wait()
	for _, m := range models {
		if err := w.write(m, "end"); err != nil {
			t.Error(err)
		}
		e.Must("rm", m.id)
	}
	snapshots, err := w.c.Snapshots(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	for _, snapshot := range snapshots {
		e.Must("snapshot", "rm", snapshot.Name)
	}
	wantNothingSaved(t, e)
}
