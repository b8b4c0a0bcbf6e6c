//go:build linux

package e2e

import "testing"

func TestServe(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		e.Serve().Node("serve_key.mjs").Run().WantStatus(0)
	})
}
