package batch

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

func read(t *testing.T, text string) ([]*Task, error) {
	t.Helper()
	dir := t.TempDir()
	must(t, cmp.Or(os.WriteFile(dir+"/tasks.jsonl", []byte(text), 0o600), os.Symlink("..", dir+"/up")))
	return ReadTasks(dir+"/tasks.jsonl", func(*Task) error { return nil })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestBadLinesAreNamed(t *testing.T) {
	for line, want := range map[string]string{
		`{"command": "a", "id": 1}`:                          `line 1 has the id "1"`,
		`{"command": "a"`:                                    "not valid JSON",
		`{"command": "a"} {"command": "b"}`:                  "not valid JSON",
		`{"command": "a", "command": "b"}`:                   "duplicate",
		"{\"command\": \"caf\xe9\"}":                         "not UTF-8",
		`["a"]`:                                              "not a JSON object",
		`{"comand": "a"}`:                                    `did you mean "command"`,
		`{"check": "a"}`:                                     `no "command"`,
		`{"command": ["a", null]}`:                           "list of strings",
		`{"command": "a", "limits": {"timeout": 30}}`:        "no unit",
		`{"command": "a", "policy": {"allow": ["a b c"]}}`:   "bad rule",
		`{"command": "a", "env": {"HOME": null}}`:            "a string or a number",
		`{"command": "a", "files": {"../a": ""}}`:            "below the working folder",
		`{"command": "a", "files": {"a": null}}`:             "give its text",
		`{"command": "a", "files": {"a": {"from": "/etc"}}}`: "within the tasks file's folder",
		`{"command": "a", "files": {"a": {"from": "up"}}}`:   "within the tasks file's folder",
		`{"command": "a", "files": {"a": {"from": "none"}}}`: "none",
	} {
		if _, err := read(t, `{"id": "1", "command": "a"}`+"\r\n\r\n"+line); err == nil || !strings.Contains(err.Error(), "line 3: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want line 3 and %q", line, err, want)
		}
	}
}

func TestTasksKeepTheirIdentityThroughEdits(t *testing.T) {
	const task = `{"command": "a", "limits": {"memory": "1G", "cpus": 2, "pids": 100}}` + "\n"
	before, err := read(t, task+task)
	must(t, err)
	after, err := read(t, "\uFEFF"+`{"command": "b"}`+"\n\n"+` {"limits": {"pids": 100.0, "cpus": "2", "memory": "1024 MiB"}, "check": null, "command": "a"}`)
	must(t, err)
	if before[0].ID != after[1].ID || before[0].ID == before[1].ID || after[0].Digest == after[1].Digest {
		t.Errorf("ids %s, %s became %s, %s", before[0].ID, before[1].ID, after[0].ID, after[1].ID)
	}
}

func TestResultsKeepOnlyVerdicts(t *testing.T) {
	path := filepath.Join(t.TempDir(), "results.jsonl")
	tasks := []*Task{{ID: "failed", Digest: "d"}, {ID: "error", Digest: "d"}, {ID: "torn", Digest: "d"}}
	results, err := OpenResults(path, tasks)
	must(t, err)
	for _, outcome := range []Outcome{Failed, Errored, Passed} {
		must(t, results.add(&Result{Version: resultVersion, ID: string(outcome), Digest: "d", Outcome: outcome}))
	}
	if _, err := OpenResults(path, tasks); !api.IsKind(err, api.Conflict) {
		t.Errorf("a second batch got %v", err)
	}
	_, err = results.file.WriteString(`{"version":1,"id":"torn","res`)
	must(t, cmp.Or(err, results.Close()))

	results, err = OpenResults(path, tasks)
	must(t, err)
	must(t, results.Close())
	if data, _ := os.ReadFile(path); len(results.Earlier) != 1 || results.Earlier["failed"] != Failed || strings.Count(string(data), "version") != 2 {
		t.Errorf("want the failure and the other file's task; got %v in\n%s", results.Earlier, data)
	}
	if _, err := OpenResults(path, []*Task{{ID: "failed", Digest: "changed"}}); !api.IsKind(err, api.Conflict) {
		t.Errorf("a changed task got %v", err)
	}
	must(t, os.WriteFile(path, []byte("my notes"), 0o600))
	_, err = OpenResults(path, tasks)
	if data, _ := os.ReadFile(path); err == nil || string(data) != "my notes" {
		t.Errorf("another kind of file got %v, and holds %q", err, data)
	}
}

func TestAsManyAtOnceAsFit(t *testing.T) {
	tasks, err := read(t, `{"command": "a"}
		{"command": "a", "limits": {"memory": "2G"}}
		{"command": "a", "limits": {"cpus": 1}}
		{"command": "a", "limits": {"memory": "64G"}}`)
	must(t, err)
	var got []int64
	for _, task := range tasks {
		got = append(got, wholeHost/capacity{memory: 12 << 30, cpus: 4}.share(task))
	}
	if want := []int64{32, 6, 4, 1}; !slices.Equal(got, want) {
		t.Errorf("got %v at once, want %v", got, want)
	}
}

func TestAFullHostIsNotTheTasksFault(t *testing.T) {
	for reason, want := range map[string]Outcome{
		"cc (pid 7) was killed: " + api.ReasonMemoryCap + " of 1 GiB":        Errored,
		"cc (pid 7) was killed: out of memory: the sandbox's limit is 1 GiB": Failed,
	} {
		var try attempt
		if try.judge(commandStep, &Step{Exit: api.Exit{Status: 137, Reason: reason}}); try.result.Outcome != want {
			t.Errorf("%s: got %s, want %s", reason, try.result.Outcome, want)
		}
	}
}
