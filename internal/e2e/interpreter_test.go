//go:build linux

package e2e

import (
	"net/http"
	"strings"
	"testing"
)

func TestE2BCodeInterpreter(t *testing.T) {
	const template = "code-interpreter-v1"
	e := NewOrdinary(t)
	e.UseBuiltIn(template)
	e.Lab().HTTPS("a.example.com", http.HandlerFunc(echoKeyHeader))
	s := e.Serve("--prepare", template)
	WaitFor(t, "the template to be begun", func() bool { return strings.Contains(s.Log(), "making a template") })
	// This joins the server's work. In the sealed lab it could not fetch the packages anew.
	e.Must("image", "pull", template)
	s.Node("--test-reporter=spec", "interpreter/all.mjs").Run().WantStatus(0)
	s.Node("control/program.mjs").Run().WantStatus(0)
	s.Node("mcp/cells.mjs").Run().WantStatus(0)
}
