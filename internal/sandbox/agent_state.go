//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/agentstate"
	"github.com/paddock-sandbox/paddock/internal/durable"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

const (
	maxStatePaths  = 64
	restoreTimeout = 2 * time.Minute
	// seenName, in a sandbox's folder, holds an agentstate.Seen.
	seenName = "agent-state.v1.json"
)

func checkAgent(agent *api.Agent) error {
	if agent == nil {
		return nil
	}
	if !validName.MatchString(agent.Name) || len(agent.State) > maxStatePaths {
		return api.Errorf(api.Invalid, "an agent needs a plain name, and at most %d paths of state", maxStatePaths)
	}
	for _, name := range agent.State {
		if !fs.ValidPath(name) || name == "." {
			return api.Errorf(api.Invalid, "the agent's state %q is not a path below the home folder", name)
		}
	}
	return checkEnv(agent.Env)
}

// stateSlot is false for a sandbox with no agent, or no project to keep its state for.
func (r record) stateSlot() (agentstate.Slot, bool) {
	if r.CodingAgent == nil || r.Workspace == nil {
		return agentstate.Slot{}, false
	}
	return agentstate.Slot{Project: r.Workspace.Folder, Agent: *r.CodingAgent, Home: r.Image.Owner().Home}, true
}

// restoreAgentState gives a new sandbox its project's history. The caller holds op.
func (m *Manager) restoreAgentState(ctx context.Context, b *box) error {
	slot, wanted := b.snapshot().stateSlot()
	if !wanted || !m.AgentState.Has(slot) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, restoreTimeout)
	defer cancel()
	ctx, stop := b.currentRun().untilEnd(ctx)
	defer stop()
	reader, writer := io.Pipe()
	packed := make(chan agentstate.Seen, 1)
	go func() {
		seen, err := m.AgentState.Pack(writer, slot)
		writer.CloseWithError(err)
		packed <- seen
	}()
	_, err := b.currentRun().agent.WriteTar(ctx, api.ArchiveRequest{Path: api.Text(slot.Home)}, reader)
	reader.Close()
	seen := <-packed
	if err != nil {
		// What one guest wrote must not keep the project's next from starting.
		slog.Warn("an agent's history was not restored", "id", b.id, "error", err)
		return nil
	}
	return b.writeSeen(seen)
}

func (b *box) writeSeen(seen agentstate.Seen) error {
	data, err := json.Marshal(seen)
	if err != nil {
		return err
	}
	return durable.WriteFile(filepath.Join(b.dir, seenName), data)
}

// SaveAgentState passes the history of a sandbox's agent on to its project's
// later sandboxes. That happens anyway whenever the sandbox's guest ends.
func (m *Manager) SaveAgentState(ctx context.Context, ref string) (api.Sandbox, error) {
	return m.withOp(ctx, ref, m.saveAgentState)
}

// saveAgentState reads the disk, and so needs no guest. The caller holds op.
func (m *Manager) saveAgentState(b *box) error {
	rec := b.snapshot()
	slot, wanted := rec.stateSlot()
	if !wanted || !rec.Created || rec.State == api.Removing || rec.State == api.Archived {
		return nil
	}
	var sources []layer.Source
	for _, dir := range m.layerDirs(b, rec) {
		sources = append(sources, layer.Source{Path: dir, Owner: api.DefaultUID})
	}
	disk, err := layer.Open(sources...)
	if err != nil {
		return err
	}
	defer disk.Close()
	seen := agentstate.Seen{}
	if data, err := os.ReadFile(filepath.Join(b.dir, seenName)); err == nil && (json.Unmarshal(data, &seen) != nil || seen == nil) {
		seen = agentstate.Seen{} // then nothing counts as deleted
	}
	return errors.Join(m.AgentState.Save(slot, disk, seen), b.writeSeen(seen))
}

// keepAgentState is saveAgentState for a caller that has to go on.
func (m *Manager) keepAgentState(b *box) {
	if err := m.saveAgentState(b); err != nil {
		slog.Warn("an agent's history was not saved", "id", b.id, "error", err)
	}
}

// agentName and agentEnv are empty for a sandbox with no coding agent.
func (r record) agentName() string { return cmp.Or(r.CodingAgent, &api.Agent{}).Name }

func (r record) agentEnv() []api.Text { return cmp.Or(r.CodingAgent, &api.Agent{}).Env }
