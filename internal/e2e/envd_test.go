//go:build linux

package e2e

import (
	"os"
	"testing"
)

func TestE2BInsideASandbox(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		e.UseBase()
		server := e.Serve()
		// Each user takes one generation of the SDK, unless there is only one user.
		generations := []string{"e2b"}
		if !e.IsRoot() {
			generations = []string{"e2b-2.45"}
			if e.UID == os.Geteuid() {
				generations = append(generations, "e2b")
			}
		}
		for _, generation := range generations {
			server.Node("--test-reporter=dot", "envd/all.mjs", generation).Run().WantStatus(0)
		}
	})
}
