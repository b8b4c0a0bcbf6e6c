//go:build linux

package lab

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// ModelAnswer is what a Model says once its tool call has been answered.
const ModelAnswer = "The lab's job is done."

const (
	toolCallID      = "call_lab_1"
	maxModelRequest = 16 << 20
	maxTurns        = 50
)

// Model is a scripted model API, in Anthropic's, OpenAI's and Gemini's dialects.
// It has the agent run one shell command, and then says ModelAnswer.
type Model struct {
	// Command is the shell command to ask for.
	Command string
	// Accepts says whether a key or an access token is good.
	Accepts func(credential string) bool

	mu    sync.Mutex
	turns []Turn
}

// Turn is one request that a Model accepted.
type Turn struct {
	Credential string
	Header     http.Header
	Body       string
}

// Turns returns the accepted requests for a completion so far.
func (m *Model) Turns() []Turn {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.turns)
}

type object = map[string]any

func (m *Model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	credential := r.Header.Get("X-Api-Key") + r.Header.Get("X-Goog-Api-Key") + strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	dialect := m.dialect(r.URL.Path)
	switch {
	case r.Header.Get("Upgrade") != "":
		replyError(w, http.StatusUpgradeRequired, "use_http") // on which Codex falls back at once
	case strings.HasSuffix(r.URL.Path, "/accounts/check") && m.Accepts(credential):
		// Codex asks this of ChatGPT before anything else.
		id := r.Header.Get("Chatgpt-Account-Id")
		replyJSON(w, http.StatusOK, object{"account_ordering": []any{id}, "default_account_id": id, "accounts": []any{object{
			"id": id, "structure": "personal", "plan_type": "plus", "workspace_backend_origin": "NO_CONSTRAINT", "account_routing_override": "NO_CONSTRAINT",
		}}})
	case strings.HasSuffix(r.URL.Path, "/accounts/check"):
		replyError(w, http.StatusUnauthorized, "authentication_error")
	case dialect == nil || r.Method != http.MethodPost:
		replyError(w, http.StatusNotFound, "not_found_error")
	case !m.Accepts(credential):
		replyError(w, http.StatusUnauthorized, "authentication_error")
	case len(m.Turns()) >= maxTurns:
		replyError(w, http.StatusBadRequest, "the_agent_is_looping")
	default:
		body := readModelRequest(r)
		m.mu.Lock()
		m.turns = append(m.turns, Turn{credential, r.Header.Clone(), string(body)})
		m.mu.Unlock()
		dialect(w, string(body))
	}
}

// readModelRequest undoes the compression that Codex uses towards ChatGPT.
func readModelRequest(r *http.Request) []byte {
	var body io.Reader = r.Body
	if r.Header.Get("Content-Encoding") == "zstd" {
		if plain, err := zstd.NewReader(body); err == nil {
			defer plain.Close()
			body = plain
		}
	}
	data, _ := io.ReadAll(io.LimitReader(body, maxModelRequest)) // a test notices what is missing
	return data
}

func (m *Model) dialect(path string) func(w http.ResponseWriter, request string) {
	switch {
	case strings.HasSuffix(path, "/v1/messages"):
		return m.anthropic
	case strings.HasSuffix(path, "/responses"):
		return m.openAI
	case strings.HasSuffix(path, ":streamGenerateContent"):
		return m.gemini
	case strings.HasSuffix(path, ":generateContent"):
		// Gemini CLI asks which model should take the job.
		return func(w http.ResponseWriter, _ string) {
			replyJSON(w, http.StatusOK, geminiReply(object{"text": `{"complexity_reasoning":"small","complexity_score":1}`}))
		}
	}
	return nil
}

func (m *Model) anthropic(w http.ResponseWriter, request string) {
	block, delta, reason := object{"type": "text", "text": ""}, object{"type": "text_delta", "text": ModelAnswer}, "end_turn"
	if strings.Contains(request, `"name":"Bash"`) && !strings.Contains(request, toolCallID) {
		block, reason = object{"type": "tool_use", "id": toolCallID, "name": "Bash", "input": object{}}, "tool_use"
		delta = object{"type": "input_json_delta", "partial_json": toJSON(object{"command": m.Command})}
	}
	usage := object{"input_tokens": 1, "output_tokens": 1}
	sendEvents(w,
		object{"type": "message_start", "message": object{
			"id": "msg_lab_" + reason, "type": "message", "role": "assistant", "model": "lab", "content": []any{}, "usage": usage,
		}},
		object{"type": "content_block_start", "index": 0, "content_block": block},
		object{"type": "content_block_delta", "index": 0, "delta": delta},
		object{"type": "content_block_stop", "index": 0},
		object{"type": "message_delta", "delta": object{"stop_reason": reason}, "usage": usage},
		object{"type": "message_stop"})
}

func (m *Model) openAI(w http.ResponseWriter, request string) {
	item := object{"type": "message", "id": "msg_lab", "role": "assistant", "content": []any{object{"type": "output_text", "text": ModelAnswer}}}
	if !strings.Contains(request, toolCallID) {
		item = object{"type": "function_call", "call_id": toolCallID, "name": "exec_command", "arguments": toJSON(object{"cmd": m.Command})}
	}
	sendEvents(w,
		object{"type": "response.created", "response": object{"id": "resp_lab"}},
		object{"type": "response.output_item.done", "item": item},
		object{"type": "response.completed", "response": object{
			"id": "resp_lab", "usage": object{"input_tokens": 1, "output_tokens": 1, "total_tokens": 2},
		}})
}

func (m *Model) gemini(w http.ResponseWriter, request string) {
	part := object{"text": ModelAnswer}
	if !strings.Contains(request, `"functionResponse"`) {
		part = object{"functionCall": object{"name": "run_shell_command", "args": object{"command": m.Command}}}
	}
	sendEvents(w, geminiReply(part))
}

func geminiReply(part object) object {
	return object{"candidates": []any{object{"content": object{"role": "model", "parts": []any{part}}, "finishReason": "STOP"}}}
}

func sendEvents(w http.ResponseWriter, events ...object) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		if name, named := event["type"]; named {
			fmt.Fprintf(w, "event: %s\n", name)
		}
		fmt.Fprintf(w, "data: %s\n\n", toJSON(event))
		_ = http.NewResponseController(w).Flush()
	}
}

func replyError(w http.ResponseWriter, status int, kind string) {
	replyJSON(w, status, object{"type": "error", "error": object{"type": kind, "message": kind}})
}

func replyJSON(w http.ResponseWriter, status int, body object) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	fmt.Fprint(w, toJSON(body))
}

func toJSON(value object) string {
	data, _ := json.Marshal(value) // plain maps always marshal
	return string(data)
}
