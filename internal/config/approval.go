package config

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/paths"
)

const approvalVersion = 1

// approval is the stored form of a user's consent to one file's requests.
type approval struct {
	Version  int      `json:"version"`
	File     api.Text `json:"file"`
	Requests []string `json:"requests"`
}

// Project is a project's paddock.toml.
type Project struct {
	File string
	// Requests lists, a line each, what the user has to approve. It is empty if
	// nothing in the file widens access.
	Requests []string

	settings     Settings
	approvalFile string
}

func newProject(configDir, path string, settings, user Settings) *Project {
	name := sha256.Sum256([]byte(path))
	p := &Project{
		File:         path,
		settings:     settings,
		approvalFile: filepath.Join(configDir, "approvals", hex.EncodeToString(name[:16])+".json"),
	}
	var limits []string
	for _, setting := range settings {
		key := setting.Key
		switch {
		case key.harmless == nil || !key.harmless(setting.Value, user.Get(key)):
			p.Requests = append(p.Requests, describe(setting))
		case key.restricts:
			limits = append(limits, describe(setting))
		}
	}
	if len(p.Requests) > 0 {
		// Keys may move about in the file, but the order within a list can matter.
		p.Requests = append(p.Requests, limits...)
		slices.SortStableFunc(p.Requests, func(a, b string) int {
			return strings.Compare(a[:strings.IndexByte(a, ' ')], b[:strings.IndexByte(b, ' ')])
		})
	}
	return p
}

// describe shows where a path really leads. An approved name that has since
// become a link to somewhere else is thus a new request.
func describe(setting Setting) string {
	text := fmt.Sprintf("%s = %q", setting.Key.Name, setting.Value)
	path := setting.Value
	if setting.Key == Share {
		path, _ = SplitShare(path)
	}
	switch {
	case setting.Key == Env:
		return text + " (your own value of this variable)"
	case !setting.Key.hostPath || paths.Real(path) == path:
		return text
	default:
		return fmt.Sprintf("%s (which leads to %q)", text, paths.Real(path))
	}
}

// Approved reports whether the file may be used: it has no requests, or the
// user has approved exactly these. A record that cannot be read approves nothing.
func (p *Project) Approved() bool {
	if len(p.Requests) == 0 {
		return true
	}
	var stored approval
	data, err := os.ReadFile(p.approvalFile)
	return err == nil && json.Unmarshal(data, &stored) == nil &&
		stored.Version == approvalVersion && string(stored.File) == p.File && slices.Equal(stored.Requests, p.Requests)
}

// Approve records consent to the requests as they were when the file was read.
func (p *Project) Approve() error {
	data, err := json.MarshalIndent(approval{approvalVersion, api.Text(p.File), p.Requests}, "", "  ")
	if err != nil {
		return err
	}
	// A torn write needs no care: it is not valid JSON, and so approves nothing.
	err = os.MkdirAll(filepath.Dir(p.approvalFile), 0o700)
	if err == nil {
		err = os.WriteFile(p.approvalFile, append(data, '\n'), 0o600)
	}
	if err != nil {
		return fmt.Errorf("recording the approval: %w", err)
	}
	return nil
}

// Revoke forgets any approval of the file.
func (p *Project) Revoke() error {
	if err := os.Remove(p.approvalFile); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (p *Project) notApproved() error {
	return api.Errorf(api.Denied, "%s asks for more access than you have approved:\n  %s", p.File, strings.Join(p.Requests, "\n  ")).
		WithHint("If you agree, run `paddock config approve` in %s. To go on without that file, add --no-project-config.", filepath.Dir(p.File))
}
