//go:build linux

package node

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/durable"
	"github.com/paddock-sandbox/paddock/internal/saved"
)

const (
	stateFile    = "node.json"
	stateVersion = 1
)

// state is what a node remembers between its runs.
type state struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	// Images are the operator's, by name, as of when this node last agreed with the cluster.
	Images map[string]string `json:"images"`

	path string
}

func loadState(dataDir string) (*state, error) {
	s := &state{Version: stateVersion, ID: saved.NewID(), Images: map[string]string{}, path: filepath.Join(dataDir, stateFile)}
	data, err := os.ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return s, checkUnused(dataDir)
	}
	if err := errors.Join(err, json.Unmarshal(data, s)); err != nil {
		return nil, fmt.Errorf("reading %s: %w", s.path, err)
	}
	if s.Version != stateVersion {
		return nil, api.Errorf(api.Unsupported, "%s was written by a newer Paddock", s.path).WithHint("Upgrade Paddock.")
	}
	return s, nil
}

// checkUnused keeps one host's sandboxes and teams from being given the cluster's CA and holdings.
func checkUnused(dataDir string) error {
	for _, folder := range []string{"sandboxes", "snapshots", "e2b"} {
		if entries, _ := os.ReadDir(filepath.Join(dataDir, folder)); len(entries) > 0 {
			return api.Errorf(api.Conflict, "%s holds the work of a Paddock that is not in a cluster", dataDir).
				WithHint("Set PADDOCK_HOME to a new folder for the node.")
		}
	}
	return nil
}

func (s *state) save() error {
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return durable.WriteFile(s.path, data)
}
