package audit

import (
	"net/http"
	"net/http/httptest"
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
		if err := l.Add(api.AuditEvent{Team: team, Key: "k", Time: time.Unix(int64(n), 0), Status: n}); err != nil {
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

func TestATokenPushesOutNothingButItsOwnTeamsTokens(t *testing.T) {
	l := New(t.TempDir())
	l.fileBytes = 1000
	call := func(team, key string) {
		route := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			Credit(r.Context(), team, key)
			w.WriteHeader(http.StatusOK)
		})
		l.Serve(httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodPut, "/", nil), route, api.AuditEvent{Remote: "far"})
	}
	others := [][2]string{{"", "operator"}, {"loud", "key"}, {"loud-not", ""}}
	for _, who := range others {
		call(who[0], who[1])
	}
	for range 100 {
		call("loud", "")
	}
	all, err := l.Read(api.AuditQuery{})
	if err != nil || len(all) < 10 || len(all) > 30 {
		t.Fatalf("%v, %v", all, err)
	}
	for i, who := range others {
		if all[i].Team != who[0] || all[i].Key != who[1] {
			t.Errorf("the entry of %q has gone: %v", who, all)
		}
	}
	if loud, err := l.Read(api.AuditQuery{Team: "loud"}); err != nil || len(loud) != len(all)-2 {
		t.Errorf("the team's own entries are %v, %v", loud, err)
	}
}
