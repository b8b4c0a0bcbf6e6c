//go:build linux

package egress

import (
	"fmt"
	"net/netip"
	"os"
	"testing"

	"github.com/miekg/dns"

	"github.com/paddock-sandbox/paddock/api"
)

var madeUp = netip.MustParsePrefix("198.18.0.0/15")

func TestNoQuestionGoesUpstream(t *testing.T) {
	w := newWorld(t, "a.test")
	w.HTTP("a.test", nil)
	for _, network := range []string{"udp", "tcp"} {
		conn, err := w.dialContext(t.Context(), network, "11.22.33.53:53") // whichever server it asks
		w.must(err)
		for _, name := range []string{"A.test.", "stolen-data.evil.test."} {
			for _, kind := range []uint16{dns.TypeA, dns.TypeAAAA, dns.TypeTXT, dns.TypeMX, dns.TypeHTTPS, dns.TypeANY} {
				reply, _, err := (&dns.Client{Timeout: patience}).ExchangeWithConn(new(dns.Msg).SetQuestion(name, kind), &dns.Conn{Conn: conn})
				w.must(err)
				if reply.Rcode != dns.RcodeSuccess || (len(reply.Answer) == 1) != (kind == dns.TypeA) {
					t.Errorf("over %s:\n%s", network, reply)
				}
			}
		}
	}
	w.wantDenial("stolen-data.evil.test", "no rule")
	if asked := w.Questions(); len(asked) > 0 {
		t.Errorf("upstream was asked %v", asked)
	}
	wantIn(t, w.get("http://stolen-data.evil.test"), "403")
	wantIn(t, w.get("http://a.test"), "200")
	if w.Asked("evil") || !w.Asked("a.test") {
		t.Errorf("upstream was asked %v, want the allowed name alone", w.Questions())
	}
}

func TestNamesAreStableAndBounded(t *testing.T) {
	dir := t.TempDir()
	n, given := newNames(dir), map[netip.Addr]bool{}
	kept := n.addr("kept.test")
	for i := range 2 * maxNames {
		addr := n.addr(fmt.Sprintf("n%d.test", i))
		if !madeUp.Contains(addr) || i < maxNames-1 && given[addr] || n.name(kept) != "kept.test" {
			t.Fatalf("name %d got %s, and the name in use is %q", i, addr, n.name(kept))
		}
		given[addr] = true
	}
	torn, err := os.OpenFile(n.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		t.Fatal(err)
	}
	fmt.Fprint(torn, "198.18.0.9 to")
	torn.Close()
	late := newNames(dir).addr("late.test")
	again := newNames(dir)
	if again.name(kept) != "kept.test" || again.name(late) != "late.test" || again.byName["to"] != nil || len(again.byName) > maxNames {
		t.Errorf("after a restart there are %d names, with %q and %q", len(again.byName), again.name(kept), again.name(late))
	}
}

func TestOtherUDPIsRefused(t *testing.T) {
	w := newWorld(t, "a.test")
	conn, err := w.dialContext(t.Context(), "udp", "a.test:443")
	w.must(err)
	w.send(conn, "QUIC")
	w.wantDenial("a.test", "only TCP")
}

func FuzzLookup(f *testing.F) {
	for _, name := range []string{"a.test.", "localhost.", "1.0.18.198.in-addr.arpa.", `a\.b\027.test.`, "."} {
		query, _ := new(dns.Msg).SetQuestion(name, dns.TypeA).Pack()
		f.Add(query)
	}
	g := New(&Host{}, "box", f.TempDir(), func(api.NetEvent) {})
	f.Fuzz(func(t *testing.T, query []byte) {
		var reply dns.Msg
		packed := g.Lookup(query)
		if len(packed) > 512 {
			t.Fatalf("a reply of %d bytes", len(packed))
		}
		if packed == nil || reply.Unpack(packed) != nil {
			return
		}
		for _, record := range reply.Answer {
			if addr, _ := netip.AddrFromSlice(record.(*dns.A).A.To4()); !madeUp.Contains(addr) && !addr.IsLoopback() {
				t.Fatalf("answered %s", record)
			}
		}
	})
}
