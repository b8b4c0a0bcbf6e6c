package netlog

import (
	"os"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// The log is torn as by a power cut, and then takes what a guest asked for.
func FuzzLog(f *testing.F) {
	f.Add([]byte(`{"verdict":"deny","host":"torn`), "a.example.com", "GET", "/a/\x1b[2J?key=1")
	f.Add([]byte(`{"kind":"request","verdict":"allow","host":"::1","port":80,"rule":"GET [::1]/a"}`+"\n"), "*", "", "//%")
	f.Fuzz(func(t *testing.T, torn []byte, host, method, path string) {
		dir := t.TempDir()
		log := mustOpen(t, dir, "id", usualBounds)
		if err := os.WriteFile(log.folder.segment(1), torn, 0o600); err != nil {
			t.Fatal(err)
		}
		refusal := (&policy.Policy{}).Connect(policy.To("example.com", 443)).Reason
		log.Record(api.NetEvent{Kind: api.NetRequest, Host: host, Port: 443, Method: method, Path: path, Reason: refusal})
		log.Flush()
		events := readAll(t, NewReader(dir, "id", api.NetLogQuery{}))
		last := events[len(events)-1]
		if text := last.Host + last.Method + last.Path; last.Reason != refusal || strings.Contains(last.Path, "?") || strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Fatalf("the last entry is %+v", last)
		}
		summary, err := Summarize(NewReader(dir, "id", api.NetLogQuery{}))
		if _, bad := policy.New(api.Network{Allow: summary.Missing}); err != nil || bad != nil || strings.Contains(strings.Join(summary.Missing, ""), "*") {
			t.Fatalf("it suggests %q: %v, %v", summary.Missing, err, bad)
		}
	})
}
