//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// Result is what a command did. Its Want methods end the test when they do not
// hold, and show all of it.
type Result struct {
	Stdout, Stderr string
	Status         int // -1 if a signal killed it

	t    testing.TB
	argv []string
}

func (r Result) String() string {
	return fmt.Sprintf("command: %q\nstatus: %d\nstdout: %.4000s\nstderr: %.4000s", r.argv, r.Status, r.Stdout, r.Stderr)
}

// WantStatus checks the exit status.
func (r Result) WantStatus(status int) Result {
	r.t.Helper()
	if r.Status != status {
		r.fatalf("want status %d", status)
	}
	return r
}

// WantStdout checks all of stdout.
func (r Result) WantStdout(text string) Result {
	r.t.Helper()
	if r.Stdout != text {
		r.fatalf("want stdout %.4000q", text)
	}
	return r
}

// WantInStdout checks that stdout holds each of the parts.
func (r Result) WantInStdout(parts ...string) Result {
	r.t.Helper()
	return r.wantIn("stdout", r.Stdout, parts)
}

// WantInStderr checks that stderr holds each of the parts.
func (r Result) WantInStderr(parts ...string) Result {
	r.t.Helper()
	return r.wantIn("stderr", r.Stderr, parts)
}

// JSON decodes stdout into out.
func (r Result) JSON(out any) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.Stdout), out); err != nil {
		r.fatalf("stdout is not the JSON expected: %v", err)
	}
}

func (r Result) wantIn(name, output string, parts []string) Result {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(output, part) {
			r.fatalf("want %q in %s", part, name)
		}
	}
	return r
}

func (r Result) fatalf(format string, args ...any) {
	r.t.Helper()
	r.t.Fatalf("%s\n%s", fmt.Sprintf(format, args...), r)
}
