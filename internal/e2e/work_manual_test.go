//go:build linux && work

package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/manual"
)

// runnable names the pages whose examples are typed in, in order. Each has a pattern
// for those that need another machine, an account, a download or a server that stays.
var runnable = map[string]string{
	"README.md":              `^(sudo )?make|^git clone|^cd |npm install|claude|GH_TOKEN| ID$|ssh://`,
	"docs/batch.md":          ``,
	"docs/cli.md":            ``,
	"docs/commands.md":       ``,
	"docs/cost.md":           ``,
	"docs/limits.md":         `sudo`,
	"docs/network.md":        `npm install|log -f`,
	"docs/pause-and-fork.md": ``,
	"docs/review.md":         ``,
	"docs/schedule.md":       ``,
	"docs/snapshot-files.md": ``,
	"docs/usage.md":          ``,
	"docs/volumes.md":        ``,
	"docs/workspace.md":      ``,
}

// exampleProject has all that the examples mention. Its tests leave an edit and a commit.
const exampleProject = `mkdir src dist build; touch src/log dist/app build/config.json .env.test
	printf 'all:\ntest:\n\tdate +%%N >>src/log; git commit -q --allow-empty -m job\n' >Makefile
	echo '{"scripts": {"test": "make test", "dev": "echo serving"}}' >package.json
	printf 'module example\n\ngo 1.18\n' >go.mod; echo 'package example' >example.go
	printf '#!/bin/sh\necho fine\n' >report.sh; chmod +x report.sh
	echo 'rate-cpu-hour = 0.04' >$PADDOCK_HOME/daemon.toml
	git init -q; git config core.pager cat; git add .; git commit -qm start`

const exampleSandbox = `paddock create --name dev --workspace .; paddock exec dev -- make test`

func TestWorkTheManualsExamplesRun(t *testing.T) {
	pages, err := manual.Read("../..")
	if err != nil {
		t.Fatal(err)
	}
	for path, skipped := range runnable {
		t.Run(strings.TrimPrefix(path, "docs/"), func(t *testing.T) {
			at := slices.IndexFunc(pages, func(page manual.Page) bool { return page.Path == path })
			if at < 0 {
				t.Fatal("there is no such page")
			}
			script := strings.Join(pages[at].Scripts, "\n")
			statements, err := manual.Statements(script)
			if err != nil || len(statements) == 0 {
				t.Fatalf("the page has no examples: %v", err)
			}
			e := NewOrdinary(t)
			e.Lab()
			e.Environ = append(e.Environ, "PAGER=cat")
			e.Shell(exampleProject)
			if !strings.Contains(script, "--name dev") {
				e.Shell(exampleSandbox)
			}
			for _, statement := range statements {
				if skipped == "" || !regexp.MustCompile(skipped).MatchString(statement) {
					typeIn(t, e, statement)
				}
			}
		})
	}
}

// typeIn runs an example on a terminal. It agrees to a question, and leaves a shell.
func typeIn(t *testing.T, e *Env, statement string) {
	t.Helper()
	command := e.HostCommand("bash", "-eo", "pipefail", "-c", statement)
	command.Timeout = workPatience
	p := command.StartPTY()
	eventually(workPatience, func() bool {
		return p.Ended() || strings.HasSuffix(p.Stdout(), "[y/N] ") || strings.HasSuffix(p.Stdout(), "$ ")
	})
	switch {
	case p.Ended():
	case strings.HasSuffix(p.Stdout(), "$ "):
		p.Send("exit\r")
	default:
		p.Send("y\r")
	}
	want := 0
	if strings.HasPrefix(statement, "paddock batch") {
		want = 1 // one of its tasks shows a timeout
	}
	if result := p.Wait(); result.Status != want {
		t.Errorf("an example fails:\n%s", result)
	}
}
