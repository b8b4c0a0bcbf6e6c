//go:build linux

package e2e

import (
	"io"
	"net/http"
	"os"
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
