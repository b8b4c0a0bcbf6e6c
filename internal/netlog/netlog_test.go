package netlog

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

func mustOpen(t testing.TB, dir, id string, b bounds) *Log {
	t.Helper()
	log, err := open(dir, id, "dev", b)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = log.Close() })
	return log
}

func readAll(t testing.TB, reader *Reader) (events []api.NetEvent) {
	t.Helper()
	if err := reader.Read(func(e api.NetEvent) error { events = append(events, e); return nil }); err != nil {
		t.Fatal(err)
	}
	return events
}

func TestEveryEntryIsKeptOrCounted(t *testing.T) {
	for name, b := range map[string]bounds{
		"too fast": {segmentBytes: 1 << 20, segments: 2, burst: 10},
		"too many": {segmentBytes: 1000, segments: 3, burst: 1000},
	} {
		dir := t.TempDir()
		log := mustOpen(t, dir, "id", b)
		for range 500 {
			log.Record(api.NetEvent{Host: "flood.example"})
		}
		log.Record(api.NetEvent{Host: "out.example", Verdict: api.NetAllow})
		log.Flush()
		events := readAll(t, NewReader(dir, "id", api.NetLogQuery{}))
		var total int64
		for _, event := range events {
			total += max(event.Dropped, 1)
		}
		if total != 501 || len(events) > 50 || !slices.ContainsFunc(events, func(e api.NetEvent) bool { return e.Host == "out.example" }) {
			t.Errorf("%s: %d entries stand for %d", name, len(events), total)
		}
	}
}

func TestAReaderFollowsAcrossATornLineAndSeesNoRawText(t *testing.T) {
	dir := t.TempDir()
	first := mustOpen(t, dir, "id", usualBounds)
	first.Record(api.NetEvent{Host: "a\x1b[2J\xff", Path: "/p?key=value", Reason: strings.Repeat("x", 1<<20)})
	reader := NewReader(dir, "id", api.NetLogQuery{})
	if got := readAll(t, reader); len(got) != 1 || got[0].Host != "a%1B[2J%FF" || got[0].Path != "/p" || len(got[0].Reason) > 600 {
		t.Fatalf("%.1000v", got)
	}
	if _, err := first.file.WriteString(`{"time":`); err != nil {
		t.Fatal(err)
	}
	mustOpen(t, dir, "id", usualBounds).Record(api.NetEvent{Host: "b"})
	if got := readAll(t, reader); len(got) != 1 || got[0].Host != "b" {
		t.Fatalf("%v", got)
	}
}

func TestOldLogsAreFoundAndPruned(t *testing.T) {
	dir := t.TempDir()
	for i, id := range []string{"alive", "old", "new"} {
		log := mustOpen(t, dir, id, usualBounds)
		if err := log.folder.setInfo(info{Version: formatVersion, Name: "dev", CreatedAt: time.Unix(int64(i), 0)}); err != nil {
			t.Fatal(err)
		}
		if err := os.Chtimes(string(log.folder)+"/"+infoName, time.Time{}, time.Unix(int64(i), 0)); err != nil {
			t.Fatal(err)
		}
	}
	if err := prune(dir, func(id string) bool { return id == "alive" }, 1, 1<<20); err != nil {
		t.Fatal(err)
	}
	for ref, want := range map[string]string{"dev": "new", "alive": "alive", "old": "", "..": ""} {
		if id, _ := Find(dir, ref); id != want {
			t.Errorf("%s is %q", ref, id)
		}
	}
}

func TestSummary(t *testing.T) {
	p, err := policy.New(api.Network{Allow: []string{"*.a.example", "GET b.example"}, Deny: []string{"no.example"}})
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	log := mustOpen(t, dir, "id", usualBounds)
	for _, d := range []policy.Destination{
		policy.To("x.a.example", 80), policy.To("x.a.example", 443), policy.To("c.example", 22), policy.To("no.example", 443),
	} {
		log.Record(p.Lookup(d.Name).Event(api.NetLookup, d.Name, 0))
		log.Record(p.Connect(d).Event(api.NetConnect, d.Name, d.Port))
	}
	log.Record(p.Lookup("d.example").Event(api.NetLookup, "*", 0))
	for _, r := range []policy.Request{{Method: "GET", Target: "/"}, {Method: "PUT", Target: "/v1/a"}, {Method: "PUT", Target: "/v1/ab"}} {
		event := p.Request(policy.To("b.example", 443), r).Event(api.NetRequest, "b.example", 443)
		event.Method, event.Path = r.Method, r.Target
		log.Record(event)
	}
	s, err := Summarize(NewReader(dir, "id", api.NetLogQuery{}))
	if got := fmt.Sprint(s.Used, s.Missing, len(s.Blocked), err); got != "[GET b.example:443 x.a.example] [PUT b.example:443/v1 c.example:22] 4 <nil>" {
		t.Error(got)
	}
}

func BenchmarkRecordAndSummarize(b *testing.B) {
	dir := b.TempDir()
	log := mustOpen(b, dir, "id", bounds{segmentBytes: usualBounds.segmentBytes, segments: 1000, burst: b.N})
	for i := range b.N {
		log.Record(api.NetEvent{Host: fmt.Sprint("host", i, ".example"), Port: 443})
	}
	if _, err := Summarize(NewReader(dir, "id", api.NetLogQuery{})); err != nil {
		b.Fatal(err)
	}
}

func TestOnlyLookupsOfAddressesAskForARule(t *testing.T) {
	s := summary{places: map[api.NetBlocked]int{}, reached: map[string]bool{}}
	for host, kind := range map[string]string{"a.example": "A", "_http._tcp.mirror.example": "SRV"} {
		s.add(api.NetEvent{Kind: api.NetLookup, Host: host, Protocol: kind, Verdict: api.NetDeny, Reason: "no rule allows this name"})
	}
	if got := s.result(); len(got.Blocked) != 1 || len(got.Missing) != 1 || got.Missing[0] != "a.example" {
		t.Errorf("got %+v", got)
	}
}
