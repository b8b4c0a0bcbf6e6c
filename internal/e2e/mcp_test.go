//go:build linux

package e2e

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

func TestMCPOnStdio(t *testing.T) {
	e := NewOrdinary(t)
	e.WriteFile("notes.txt", "one\n")
	e.WriteFile(".env", "KEY=made-up\n")
	e.Lab().HTTPS("open.example.com", nil)
	closed := e.Lab().HTTPS("closed.example.com", nil)
	s, theirs := e.Serve(), e.Create()
	s.Node("mcp/stdio.mjs", e.Project, theirs).Run().WantStatus(0)
	if closed.Connections() > 0 || e.ReadFile("notes.txt") != "one\n" || e.Exists("wrapped.txt") {
		t.Error("a model reached a closed host, or the project")
	}

	var kept []string
	for _, sandbox := range e.Sandboxes() {
		if sandbox.ID != theirs {
			kept = append(kept, string(sandbox.State)+" "+e.Must("diff", "--name-only", sandbox.ID))
		}
	}
	if want := []string{string(api.Stopped) + " wrapped.txt\n", string(api.Stopped) + " notes.txt\n"}; !slices.Equal(kept, want) {
		t.Errorf("kept %q, want only those with changes: %q", kept, want)
	}
	e.Run("snapshot", "ls", "--json").WantStdout("[]\n")
	e.Run("mcp", "--allow", "*", theirs).WantStatus(2).WantInStderr("exists already")
}

func TestMCPOverHTTPKeepsKeysApart(t *testing.T) {
	e := New(t)
	e.UseBase()
	e.Lab().HTTPS("open.example.com", nil)
	s := e.Serve()
	s.Node("mcp/http.mjs", s.NewKey("other"), s.NewKey("default"), e.Create("--image", "base")).Run().WantStatus(0)

	for origin, want := range map[string]int{s.URL: http.StatusOK, "http://3000-abc." + s.Domain: http.StatusForbidden} {
		status, reply := s.Call("POST", "/mcp", `{"jsonrpc": "2.0", "id": 1, "method": "ping"}`, "X-API-Key", s.Key,
			"Origin", origin, "Content-Type", "application/json", "Accept", "application/json, text/event-stream")
		if status != want {
			t.Errorf("from %s: %d %s, want %d", origin, status, strings.TrimSpace(reply), want)
		}
	}
}

func TestMCPDesktopToolsReachTheScreen(t *testing.T) {
	e := New(t)
	s, id := e.Serve(), e.Create()
	guestShell(e, id, `export DISPLAY=:0
		Xvfb :0 -screen 0 640x480x24 -noreset >/dev/null 2>&1 &
		until xdotool getdisplaygeometry; do sleep 0.1; done
		stdbuf -oL xev -geometry 600x400+0+0 >/tmp/events 2>&1 &
		until grep -q Expose /tmp/events; do sleep 0.1; done`).WantStatus(0)
	e.Must("snapshot", id, "bare-desktop")
	s.Node("mcp/desktop.mjs", "bare-desktop").Run().WantStatus(0)
}
