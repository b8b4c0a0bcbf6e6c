//go:build linux

package e2e

import (
	"fmt"
	"maps"
	"os"
	"path"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/treetest"
)

// editScript is a shell script that turns one tree into another.
func editScript(from, to treetest.Tree) string {
	quote := func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
	var removals, writes strings.Builder
	for _, name := range treetest.Changed(from, to) {
		old, file, target := from[name], to[name], quote("./"+name)
		if old.Type == api.SymbolicLink || old.Type != "" && (file.Type == "" || file.Type == api.SymbolicLink) {
			fmt.Fprintln(&removals, "rm", target)
		}
		if file.Type == "" {
			continue
		}
		fmt.Fprintln(&writes, "mkdir -p", quote("./"+path.Dir(name)))
		if file.Type == api.SymbolicLink {
			fmt.Fprintln(&writes, "ln -s", quote(file.Content), target)
			continue
		}
		mode := map[api.FileType]string{api.RegularFile: "644", api.ExecutableFile: "755"}[file.Type]
		fmt.Fprintf(&writes, "printf %s > %s; chmod %s %[2]s\n", quote(strings.ReplaceAll(file.Content, "\x00", `\000`)), target, mode)
	}
	return removals.String() + "find . -mindepth 1 -type d -empty -delete\n" + writes.String()
}

func TestRandomEditsInARealSandbox(t *testing.T) {
	e := NewOrdinary(t)
	run := func(t *rapid.T, script string, args ...string) Result {
		command := e.Command(args...)
		command.Stdin = strings.NewReader(script)
		result := command.Run()
		if result.Status != 0 && !strings.Contains(result.Stderr, "conflict") {
			t.Fatalf("%v", result)
		}
		return result
	}
	setHost := func(t *rapid.T, tree treetest.Tree) {
		old, _ := os.ReadDir(e.Project)
		for _, entry := range old {
			treetest.Must(t, os.RemoveAll(e.Path(entry.Name())))
		}
		tree.Write(t, e.Project)
		e.Own(e.Project)
	}
	treetest.Check(t, 12, func(t *rapid.T) {
		base := treetest.Draw(t)
		setHost(t, base)
		id := e.Create("--workspace", ".")
		defer e.Must("rm", "--force", id)
		for round := range 2 {
			host, guest := base.Edit(t, fmt.Sprint("host", round), 2), base.Edit(t, fmt.Sprint("guest", round), 8)
			setHost(t, host)
			run(t, editScript(base, guest), "exec", id, "--", "sh", "-e")
			want, sure := treetest.Merged(base, host, guest)
			if result := run(t, "", "apply", "--yes", id); result.Status != 0 {
				if host.Want(t, e.Project); sure {
					t.Fatalf("%v", result)
				}
				return
			}
			if base = treetest.Read(t, e.Project); sure && !maps.Equal(base, want) {
				t.Fatalf("the host has %q, want %q", base, want)
			}
			// After a sync the two sides are the same again, which the next round's script relies on.
			if result := run(t, "", "sync", id); result.Status != 0 || run(t, "", "diff", id).Stdout != "" {
				t.Fatalf("the sides still differ after %v", result)
			}
		}
	})
}
