//go:build linux

package e2e

import "testing"

func TestTheDaemonRunsInsideTheLab(t *testing.T) {
	EachUser(t, func(t *testing.T, e *Env) {
		e.Lab().HTTPS("origin.example.com", nil)
		e.Run("run", "--", "echo", "hi").WantStatus(0).WantStdout("hi\n")
		e.Shell(`curl -fsS https://origin.example.com/
			pid=$(paddock daemon status --json | tr -d ' ' | grep -o '"pid":[0-9]*' | cut -d: -f2)
			grep -q 11.22.34.1 /proc/$pid/net/fib_trie`)
	})
}
