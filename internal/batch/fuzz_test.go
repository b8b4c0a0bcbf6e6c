package batch

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
)

func FuzzTask(f *testing.F) {
	f.Add(`{"id": 1.0, "command": ["a", "b"], "check": "true", "files": {"a": "text"}, "env": {"A": 1}, "metadata": [null]}`)
	f.Add(`{"command": "a", "limits": {"memory": "1G", "cpus": 0.5}, "policy": {"allow": ["example.com"]}, "user": null}`)
	folder := f.TempDir()
	f.Fuzz(func(t *testing.T, line string) {
		if line = strings.TrimSpace(line); line == "" {
			return
		}
		task, err := parseTask(line, folder)
		if err != nil {
			return
		}
		var spaced bytes.Buffer
		must(t, json.Indent(&spaced, []byte(line), " ", " "))
		again, err := parseTask(spaced.String(), folder)
		if err != nil || len(task.Command) == 0 || again.ID != task.ID || again.digest() != task.digest() {
			t.Fatalf("%+v, with other spacing, is %+v: %v", task, again, err)
		}
	})
}
