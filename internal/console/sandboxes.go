package console

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

// row is what the list needs of a sandbox. It is small, because the page asks each second.
type row struct {
	ID        string    `json:"id"`
	Name      string    `json:"name,omitempty"`
	State     api.State `json:"state"`
	Parent    string    `json:"parent,omitempty"`
	Image     string    `json:"image"`
	Team      string    `json:"team,omitempty"`
	Agent     string    `json:"agent,omitempty"`
	Folder    api.Text  `json:"folder,omitempty"`
	CreatedAt time.Time `json:"created_at"`
}

func (c *console) listSandboxes(w http.ResponseWriter, r *http.Request) error {
	sandboxes, err := c.client.List(r.Context())
	if err != nil {
		return err
	}
	rows := make([]row, len(sandboxes))
	for i, s := range sandboxes {
		rows[i] = row{ID: s.ID, Name: s.Name, State: s.State, Parent: s.Parent, Image: s.Image, Team: s.Team, Agent: s.Agent, CreatedAt: s.CreatedAt}
		if s.Workspace != nil {
			rows[i].Folder = s.Workspace.Folder
		}
	}
	data, err := json.Marshal(rows)
	if err != nil {
		return err
	}
	tag := fmt.Sprintf(`"%x"`, sha256.Sum256(data))
	if w.Header().Set("ETag", tag); r.Header.Get("If-None-Match") == tag {
		w.WriteHeader(http.StatusNotModified)
		return nil
	}
	return httpjson.Write(w, http.StatusOK, json.RawMessage(data))
}

func (c *console) removeSandbox(w http.ResponseWriter, r *http.Request) error {
	if err := c.client.Remove(r.Context(), r.PathValue("id"), r.URL.Query().Get("force") == "true"); err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, nil)
}
