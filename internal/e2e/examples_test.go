//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

type object = map[string]any

func functionCall(name string, arguments object) object {
	text, _ := json.Marshal(arguments)
	return object{"type": "function_call", "name": name, "arguments": string(text)}
}

// scriptedCalls is a model in the form of OpenAI's Responses API. It makes the calls that are
// listed under the model's name, one a turn, and then repeats what they gave.
type scriptedCalls map[string][]object

func (s scriptedCalls) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request struct {
		Model string
		Input []struct {
			Type   string
			Output any
		}
	}
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	var outputs []string
	for _, item := range request.Input {
		if strings.HasSuffix(item.Type, "_call_output") {
			outputs = append(outputs, fmt.Sprint(item.Output))
		}
	}
	turn := len(outputs)
	item := object{"type": "message", "role": "assistant", "content": []object{{"type": "output_text", "text": strings.Join(outputs, "\n"), "annotations": []any{}}}}
	if calls := s[request.Model]; turn < len(calls) {
		item = calls[turn]
		item["call_id"] = fmt.Sprint("call_", turn)
	}
	item["id"], item["status"] = fmt.Sprint("item_", turn), "completed"
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(object{
		"id": fmt.Sprint("resp_", turn), "object": "response", "created_at": 1, "status": "completed", "model": request.Model,
		"output": []object{item}, "usage": object{"input_tokens": 1, "output_tokens": 1, "total_tokens": 2},
	})
}

func TestExamples(t *testing.T) {
	const sum = `awk -F, '{ sum += $2 } END { print "total:", sum }' sales.csv`
	const sales, note = "/home/user/sales.csv", "/home/user/new/note.txt"
	model := scriptedCalls{
		"openai-agents": {
			{"type": "apply_patch_call", "operation": object{"type": "update_file", "path": "sales.csv", "diff": "@@\n-tea,17\n+tea,18\n"}},
			functionCall("exec_command", object{"cmd": "pwd; " + sum}),
		},
		"ai-sdk": {functionCall("shell", object{"command": "ls missing"}), functionCall("shell", object{"command": sum})},
		"deepagents": {
			functionCall("edit_file", object{"file_path": sales, "old_string": "17", "new_string": "19"}),
			functionCall("write_file", object{"file_path": note, "content": "a needle\n"}),
			functionCall("read_file", object{"file_path": sales}),
			functionCall("grep", object{"pattern": "needle", "path": "/home/user/new"}),
			functionCall("glob", object{"pattern": "*.csv", "path": "/home/user"}),
			functionCall("ls", object{"path": "/home/user"}),
			functionCall("execute", object{"command": sum + "; exit 3"}),
		},
	}
	wanted := map[string][]string{
		"openai-agents": {"/workspace\ntotal: 43"},
		"ai-sdk":        {"No such file or directory\n[exit status 2]", "total: 42\n[exit status 0]"},
		"deepagents":    {"tea,19", "a needle", "/home/user/new/ ", "total: 44", "exit code 3"},
		"computesdk":    {"total: 42"},
	}
	e := New(t)
	e.UseBase()
	e.Lab().HTTPS("model.example.com", model)
	e.Environ = append(e.Environ, "OPENAI_BASE_URL=https://model.example.com/v1", "OPENAI_API_KEY=made-up", "OPENAI_AGENTS_DISABLE_TRACING=1")
	s := e.Serve()

	examples, _ := filepath.Glob("../../examples/*.mjs")
	if len(examples) != len(wanted) {
		t.Fatalf("each of %v needs a case here", examples)
	}
	for name, parts := range wanted {
		source, err := os.ReadFile("../../examples/" + name + ".mjs")
		e.must(err)
		example := s.Node(name + ".mjs")
		e.WriteFile(filepath.Join(example.Dir, name+".mjs"), string(source))
		example.Env = append(example.Env, "MODEL="+name)
		example.Run().WantStatus(0).WantInStdout(parts...)
	}
	s.Node("control/openai_session.mjs").Run().WantStatus(0)

	program := filepath.Join(e.Root, "go-client")
	build := exec.CommandContext(t.Context(), "go", "build", "-trimpath", "-buildvcs=false", "-o", program, "../../examples/go-client")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	e.must(build.Run())
	e.HostCommand(program).Run().WantStatus(0).WantStdout("shared, then the fork\nshared, then the original\n")

	if left := e.Sandboxes(); len(left) > 0 {
		t.Errorf("the examples left sandboxes behind: %v", left)
	}
}
