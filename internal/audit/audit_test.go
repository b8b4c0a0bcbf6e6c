package audit

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

func TestTheLogIsBoundedForEachTeam(t *testing.T) {
	l := New(t.TempDir())
	l.fileBytes = 1000
	add := func(team string, n int) {
		if err := l.Add(api.AuditEvent{Team: team, Time: time.Unix(int64(n), 0), Status: n}); err != nil {
			t.Fatal(err)
		}
	}
	add("quiet", 1)
	if err := os.WriteFile(filepath.Join(l.dir, "team-torn.jsonl"), []byte(`{"time":`), 0o600); err != nil {
		t.Fatal(err)
	}
	add("torn", 2)
	for n := 3; n <= 200; n++ {
		add("loud", n)
	}
	all, err := l.Read(api.AuditQuery{})
	if err != nil || len(all) < 10 || len(all) > 30 || all[0].Team != "quiet" || all[1].Team != "torn" || all[len(all)-1].Status != 200 {
		t.Fatalf("%v, %v", all, err)
	}
	for query, first := range map[api.AuditQuery]int{{Limit: 3}: 198, {Since: time.Unix(199, 0)}: 199, {Team: "torn"}: 2} {
		if got, err := l.Read(query); err != nil || got[0].Status != first {
			t.Errorf("%+v: %v, %v", query, got, err)
		}
	}
}
