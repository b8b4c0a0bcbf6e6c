//go:build linux

package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
)

// TestConsoleInABrowser runs the steps in testdata/node/console in one Chromium. To see the
// pages, set PADDOCK_SCREENSHOTS to a folder that every user can write.
func TestConsoleInABrowser(t *testing.T) {
	e := NewOrdinary(t)
	l := e.Lab()
	l.HTTPS("api.example.com", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "{\n  \"EUR\": 0.92,\n  \"GBP\": 0.79\n}\n")
	}))
	outside := l.HTTP("outside.example.com", nil)

	browser := e.Node("console/all.mjs")
	browser.Env = append(browser.Env, "PROJECT="+e.Project, "PADDOCK_SCREENSHOTS="+os.Getenv("PADDOCK_SCREENSHOTS"))
	t.Log(browser.Run().WantStatus(0).WantInStdout("all steps passed").Stdout)

	// The guest's page calls out with its host as the path: from a preview, and as a control from `paddock port`.
	requests := outside.Requests()
	if len(requests) != 1 || requests[0].URI != "/127.0.0.1" {
		t.Errorf("only the control may reach another host, but it got %+v", requests)
	}
}

// applyInRemoteConsole makes the page's calls to a console that the command line serves for another host.
func applyInRemoteConsole(t *testing.T, e *Env, host string) {
	t.Log("the console")
	e.Must("--host", host, "run", "--name", "shown", "--", "sh", "-c", "echo taken >by-console")
	ui := e.Command("--host", host, "ui").Start()
	WaitFor(t, "the link", func() bool { return ui.Ended() || strings.HasSuffix(ui.Stdout(), "\n") })
	origin, code, _ := strings.Cut(strings.TrimSpace(ui.Stdout()), "/#login=")
	browser := &Server{env: e, URL: origin, HTTP: &http.Client{Transport: &http.Transport{DialContext: e.dialLoopback, DisableKeepAlives: true}}}
	var known struct{ Token, ID, Plan string }
	post := func(path, body string) {
		status, reply := browser.Call("POST", "/api"+path, body, "Origin", origin, "Authorization", "Bearer "+known.Token)
		if err := json.Unmarshal([]byte(reply), &known); err != nil || status != http.StatusOK {
			t.Fatalf("%s: %d %s", path, status, reply)
		}
	}
	post("/login", `{"code": "`+code+`"}`)
	post("/sandboxes/shown/reviews", "")
	post("/reviews/"+known.ID+"/apply", "")
	post("/reviews/"+known.ID+"/apply", `{"plan": "`+known.Plan+`"}`)
	wantText(t, e.ReadFile("by-console"), "taken\n")
	ui.Signal(os.Interrupt)
	ui.Wait().WantStatus(0).WantInStderr("serving until Ctrl-C")
	e.Must("--host", host, "rm", "shown") // which refuses unless the apply was recorded
}
