//go:build linux

package sandbox

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/tarcopy"
)

// setupGrace is how long a guest has to end a set-up that has timed out.
const setupGrace = 5 * time.Second

type observerKey struct{}

// WithObserver returns a context under which Create reports on a set-up as it goes.
func WithObserver(ctx context.Context, observe func(api.CreateEvent)) context.Context {
	return context.WithValue(ctx, observerKey{}, observe)
}

// reporter tells the caller of a create about its set-up.
type reporter struct {
	id      string
	observe func(api.CreateEvent)
}

func newReporter(ctx context.Context, id string) reporter {
	if observe, ok := ctx.Value(observerKey{}).(func(api.CreateEvent)); ok {
		return reporter{id, observe}
	}
	return reporter{id, func(api.CreateEvent) {}}
}

func (r reporter) step(step api.SetupStep, reason string) {
	r.observe(api.CreateEvent{ID: r.id, Setup: step, Reason: reason})
}

func (r reporter) Write(output []byte) (int, error) {
	r.observe(api.CreateEvent{Output: output})
	return len(output), nil
}

func checkSetup(setup *api.Setup) error {
	if setup == nil {
		return nil
	}
	if strings.TrimSpace(setup.Command) == "" || setup.TimeoutMS < 0 {
		return api.Errorf(api.Invalid, "a set-up needs a command, and no negative timeout")
	}
	_, err := policy.New(setup.Network)
	return err
}

// firstBoot starts a sandbox that is being created. The caller holds op, and
// destroys the sandbox after a failure.
func (m *Manager) firstBoot(ctx context.Context, b *box, from *snapshot) error {
	if setup := b.snapshot().setup; setup != nil {
		if from != nil {
			return api.Errorf(api.Unsupported, "a sandbox that starts from a snapshot cannot have a set-up").
				WithHint("Switch it off with --setup ''.")
		}
		if err := m.setUp(ctx, b, setup); err != nil {
			return err
		}
		b.update(func(r *record) { r.setup = nil })
	}
	if err := m.bootOrWake(ctx, b); err != nil || from != nil {
		return err
	}
	return m.restoreAgentState(ctx, b)
}

// setUp leaves the sandbox with the set-up's files, and with no guest. All that
// while the sandbox does not count as created, so a daemon that finds it removes it.
func (m *Manager) setUp(ctx context.Context, b *box, setup *api.Setup) error {
	report := newReporter(ctx, b.id)
	if err := m.commit(ctx, b, b.snapshot()); err != nil { // what it comes to hold must be found after a crash
		return err
	}
	slot, err := m.setupSlotOf(b.id, b.snapshot(), setup)
	if err != nil {
		return err
	}
	reason := ""
	if slot != nil && !setup.Force {
		var layers []string
		if layers, reason = m.reuseSetup(b.id, slot); layers != nil {
			b.update(func(r *record) { r.Pinned = layers })
			report.step(api.SetupReused, "")
			return nil
		}
	}
	report.step(api.SetupStarted, reason)
	if err := m.runSetup(ctx, b, setup, report); err != nil {
		return err
	}
	if slot == nil {
		report.step(api.SetupDone, "it can write outside the sandbox")
		return nil
	}
	stored, unsaved := examineSetup(slot, m.layerDirs(b, b.snapshot())[0])
	if unsaved == nil {
		if err := m.pin(ctx, b, nil); err != nil {
			return err
		}
		unsaved = m.saveSetup(ctx, b, slot, stored)
	}
	if reason = ""; unsaved != nil {
		reason = unsaved.Error()
	}
	report.step(api.SetupDone, reason)
	return nil
}

// runSetup gives the command a guest of its own, with the set-up's network and no
// coding agent. Ending that guest is what ends its processes and connections.
func (m *Manager) runSetup(ctx context.Context, b *box, setup *api.Setup, report reporter) (err error) {
	own := b.snapshot()
	phase := record{Network: setup.Network, Env: own.Env}
	if err := m.settleNetwork(ctx, &phase, nil); err != nil {
		return err
	}
	defer m.releaseSecrets(phase.Network.Secrets)
	b.update(func(r *record) { r.Network, r.CodingAgent = phase.Network, nil })
	if err = m.boot(ctx, b); err == nil {
		if err = b.currentRun().runSetup(ctx, setup, report); err == nil {
			b.currentRun().shutDown(ctx, b)
		}
	}
	err = errors.Join(cmp.Or(err, ctx.Err()), m.settle(ctx, b, api.Stopped, ""))
	b.update(func(r *record) { r.Network, r.CodingAgent = own.Network, own.CodingAgent })
	return err
}

func (r *run) runSetup(ctx context.Context, setup *api.Setup, output reporter) error {
	failed := func(format string, args ...any) error {
		return api.Errorf(api.Conflict, "the set-up "+format, args...).WithHint("Nothing else was run, and nothing was saved.")
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timeout := time.Duration(setup.TimeoutMS) * time.Millisecond
	timedOut := failed("timed out after %s", timeout)
	if timeout > 0 {
		// The guest keeps the timeout, but root in the guest could undo that.
		defer time.AfterFunc(timeout+setupGrace, func() { cancel(timedOut) }).Stop()
	}
	go func() {
		select {
		case <-r.guest.Done():
			cancel(failed("ended its sandbox: %s", r.endReason()))
		case <-ctx.Done():
		}
	}()
	if err := r.placeFiles(ctx, setup.Files); err != nil {
		return causeOr(ctx, err)
	}
	command := api.Command{Argv: api.Texts([]string{"/bin/sh", "-c", setup.Command}), TimeoutMS: setup.TimeoutMS}
	exit, err := r.agent.Run(ctx, command, guestclient.Streams{Stdout: output, Stderr: output})
	switch {
	case err != nil:
		return causeOr(ctx, err)
	case exit.TimedOut:
		return timedOut
	case exit.Status != 0:
		return failed("failed with status %d%s", exit.Status, strings.TrimSuffix(": "+exit.Reason, ": "))
	}
	return nil
}

func (r *run) placeFiles(ctx context.Context, sets []api.SetupFiles) error {
	for _, set := range sets {
		present, err := r.agent.ReadTar(ctx, api.ArchiveRequest{Path: api.Text(set.Unless), User: "root"})
		if err == nil {
			_, err = present.Read(make([]byte, 1))
			present.Close()
		}
		if api.IsKind(err, api.NotFound) {
			_, err = r.agent.WriteTar(ctx, api.ArchiveRequest{Path: "/", User: "root"}, archiveOf(set.Content))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func archiveOf(files map[string][]byte) *bytes.Buffer {
	var out bytes.Buffer
	archive := tarcopy.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		entry := tarcopy.Entry{Name: path.Join(".", name), Type: tar.TypeReg, Perm: 0o644, Modified: time.Now(), Size: int64(len(files[name]))}
		if strings.HasSuffix(name, "/") {
			entry.Type, entry.Perm, entry.Size = tar.TypeDir, 0o755, 0
		}
		_ = archive.Add(entry, bytes.NewReader(files[name])) // writing to memory does not fail
	}
	_ = archive.Close()
	return &out
}
