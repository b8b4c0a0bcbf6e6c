//go:build linux

package sandbox

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

func TestAHeadersOwnValueStaysBehind(t *testing.T) {
	reference := "Bearer " + api.SecretReference("stored")
	here := record{
		Network: api.Network{Headers: []api.HeaderRule{{Host: "a.test", Set: map[string]string{"X-Key": "hush", "Authorization": reference}}}},
		Tenancy: Tenancy{Adapter: json.RawMessage(`{"token":"kept","rules":[{"headers":{"X-Key":"hush"}}]}`)},
	}
	leaving := here
	names, err := leaving.withholdHeaders()
	if err != nil || len(names) != 1 || names[0] != "X-Key for a.test" {
		t.Fatalf("withheld %q: %v", names, err)
	}
	sent, _ := json.Marshal(leaving)
	if text := string(sent); strings.Contains(text, "hush") || !strings.Contains(text, reference) || !strings.Contains(text, "kept") {
		t.Errorf("it travels as %s", text)
	}
	if kept, _ := json.Marshal(here); strings.Count(string(kept), "hush") != 2 {
		t.Errorf("the sandbox's own record became %s", kept)
	}
}

func TestANodeTakesNoSandboxByAMove(t *testing.T) {
	for clustered, want := range map[bool]string{true: "takes no sandbox", false: "damaged"} {
		m := &Manager{Config: Config{Clustered: clustered}, host: func() (hostRef, error) { return hostRef{}, nil }}
		if _, err := m.Admit(t.Context(), api.ArrivalRequest{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("clustered %v: %v", clustered, err)
		}
	}
}
