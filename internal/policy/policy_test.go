package policy

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

// compile takes deny rules with a "!" in front.
func compile(t testing.TB, rules ...string) *Policy {
	t.Helper()
	var network api.Network
	for _, rule := range rules {
		if denied, ok := strings.CutPrefix(rule, "!"); ok {
			network.Deny = append(network.Deny, denied)
		} else {
			network.Allow = append(network.Allow, rule)
		}
	}
	p, err := New(network)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

var standardForms = map[string]string{
	" Example.COM. ": "example.com", "BÜCHER.example": "xn--bcher-kva.example", "*.Example.com:*": "*.example.com:*", "*": "*", "@NPM": "@npm",
	"https://example.com/": "example.com:443", "http://example.com:8080/a//b/?q=1#x": "example.com:8080/a/b", "get example.com/v1/*": "GET example.com/v1",
	"10.1.2.3/8": "10.0.0.0/8", "10.0.0.0/8:5432": "10.0.0.0/8:5432", "::ffff:1.2.3.4": "1.2.3.4", "[2600::1]:22": "[2600::1]:22",
	"2600::/32": "2600::/32", "http://1.2.3.4/8": "1.2.3.4:80/8", "1.2.3.4/v1": "1.2.3.4/v1", "a.example/@x%2fy": "a.example/@x/y",
}

func TestRulesHaveAStandardForm(t *testing.T) {
	for text, want := range standardForms {
		if got, err := Standard(text); got != want || err != nil {
			t.Errorf("%q = %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestBadRulesAreExplained(t *testing.T) {
	for text, want := range map[string]string{
		"": "empty", "a.com b.com": "on its own", "a.com,b.com": "commas", "a*.com": "whole first part", ".a.com": "*.a.com", "a.com:0": "port",
		"git@example.com:a/b.git": "example.com:22", "postgres://u:hunter2@db.example/x": "db.example:5432", "https://u:hunter2@a.com": "password",
		"010.0.0.1": "8.0.0.1", "10.0.0.0/33": "CIDR", "a.com/../x": "..", "GET @npm": "preset", "a\x1b.com": "cannot hold",
		api.HostName: "one port", api.HostName + ":*": "one port", "169.254.169.254": "metadata",
	} {
		if _, err := ParseAllow(text); !api.IsKind(err, api.Invalid) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: %v; want %q", text, err, want)
		}
	}
}

func TestConnections(t *testing.T) {
	p := compile(t, "a.example", "*.b.example", "!no.b.example", "db.example:5432", "bücher.example", "11.0.0.0/8", "!11.1.0.0/16", "12.0.0.1", api.HostName+":11434")
	for _, c := range []struct {
		host string
		port uint16
		want bool
	}{
		{"A.Example.", 443, true}, {"a.example", 22, false}, {"xa.example", 443, false}, {"x.a.example", 443, false},
		{"x.y.b.example", 80, true}, {"b.example", 80, false}, {"NO.b.example.", 443, false}, {"x\\.b.example", 443, false},
		{"db.example", 5432, true}, {"db.example", 443, false}, {"xn--bcher-kva.example", 443, true},
		{"11.2.3.4", 22, true}, {"11.1.3.4", 22, false}, {"::ffff:11.1.3.4", 22, false}, {"0xb.1.772", 22, false},
		{"12.0.0.1", 443, true}, {"12.0.0.1", 22, false}, {api.HostName, 11434, true}, {api.HostName, 22, false},
	} {
		if got := p.Connect(To(c.host, c.port)); got.Allow != c.want {
			t.Errorf("%s:%d: %+v", c.host, c.port, got)
		}
	}
	if !p.Lookup("DB.example.").Allow || p.Lookup("no.b.example").Allow || p.Lookup("other.example").Allow {
		t.Error("lookups do not follow the rules")
	}
	named := To("a.example", 443)
	for addr, want := range map[string]bool{"11.2.0.1": true, "11.1.0.1": false, "64:ff9b::11.1.0.1": false} {
		if got := p.Resolved(named, netip.MustParseAddr(addr), Reach{}); got.Allow != want {
			t.Errorf("behind a name, %s: %+v", addr, got)
		}
	}
	if p.Resolved(To("other.example", 443), netip.MustParseAddr("11.2.0.1"), Reach{}).Allow {
		t.Error("an allowed address is a door to a name")
	}
	if open := compile(t, "*", "*.paddock.internal"); open.Connect(To(api.HostName, 80)).Allow || !open.Connect(To("any.example", 22)).Allow {
		t.Error("* is not the public internet")
	}
}

func TestAddressesInEverySpelling(t *testing.T) {
	p := compile(t, "*")
	reaches := func(host string, reach Reach) bool {
		addr := To(host, 80).Addr
		if !addr.IsValid() {
			t.Fatalf("%s is not read as an address", host)
		}
		byAddress, byName := p.Resolved(To(host, 80), addr, reach), p.Resolved(To("a.example", 80), addr, reach)
		if byAddress.Allow != byName.Allow {
			t.Errorf("%s: %+v, but behind a name %+v", host, byAddress, byName)
		}
		return byName.Allow
	}
	strict := Reach{Own: func(a netip.Addr) bool { return a.String() == "11.9.9.9" }}
	all := Reach{Private: prefixes("0.0.0.0/0", "::/0"), Own: strict.Own}
	for host := range strings.FieldsSeq(`127.0.0.1 127.1 0177.0.0.1 0x7f000001 2130706433 0 :: ::1 10.0.0.1 172.31.0.1 192.168.1.1 169.254.1.1
		100.64.0.1 224.0.0.1 255.255.255.255 198.18.0.1 198.19.255.1 11.9.9.9 ::ffff:11.9.9.9 ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::10.0.0.1
		64:ff9b:1::a00:1 2002:7f00:1:: 2001:0:b00:1::80ff:fffe fe80::1%eth0 fd00::1 ff02::1 2600::5efe:10.0.0.1`) {
		if reaches(host, strict) || !reaches(host, all) {
			t.Errorf("%s should be reached only when it is listed", host)
		}
	}
	for host := range strings.FieldsSeq(`169.254.169.254 0xa9fea9fe 0251.0376.0251.0376 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe 2002:a9fe:a9fe::
		2001:0:b00:1::5601:5601 fd00:ec2::254 fd00:ec2::254%eth0 100.100.100.200 168.63.129.16 169.254.170.2`) {
		if reaches(host, all) {
			t.Errorf("metadata at %s is reached", host)
		}
	}
	for host := range strings.FieldsSeq("11.22.33.44 172.32.0.1 2600::1 64:ff9b::11.22.33.44") {
		if !reaches(host, strict) {
			t.Errorf("%s is public", host)
		}
	}
}

func TestRequests(t *testing.T) {
	p := compile(t, "GET a.example/docs", "POST a.example/*/*/git-upload-pack", "b.example", "!b.example/admin", "!DELETE b.example", "c.example")
	if !p.Inspects(To("a.example", 443)) || !p.Inspects(To("b.example", 443)) || p.Inspects(To("c.example", 443)) {
		t.Error("only hosts with a method or a path are inspected")
	}
	judge := func(line string) bool {
		words := strings.Fields(line)
		request := Request{Method: words[0], Target: words[2]}
		if len(words) > 3 {
			request.Header = map[string][]string{words[3]: {words[4]}}
		}
		return p.Request(To(words[1]+".example", 443), request).Allow
	}
	for _, line := range []string{
		"GET a /docs", "HEAD a /docs/x?y=/../z", "GET a /%64ocs/@x%2fy", "GET a /docs/a;v=1", "GET a /docs/100%25", "POST a /o/r.git/git-upload-pack",
		"POST b /administer", "GET b /x/admin", "GET b / Upgrade websocket", "DELETE c /../%zz",
	} {
		if !judge(line) {
			t.Errorf("refused: %s", line)
		}
	}
	for _, line := range []string{
		"POST a /docs", "GET a /docsx", "GET a /DOCS", "GET a /docs/../x", "GET a /docs/%2e%2e/x", "GET a /docs/..%2fx", "GET a /docs/%252e%252e/x",
		"GET a /docs/..;/x", `GET a /docs/..\x`, "GET a /docs//../x", "GET a /x/../docs", "GET a /docs/%c0%ae%c0%ae/x", "GET a /docs/%zz",
		"GET a /docs X-Http-Method-Override PUT", "GET a /docs X-Original-Url /x", "GET a /docs?_method=put", "GET a /docs Upgrade h2c",
		"POST a /o/r/git-receive-pack", "POST a /o/r/git-upload-pack/../git-receive-pack", "POST a /o/r%2fissues/git-upload-pack",
		"GET b /admin", "GET b //admin", "GET b /ADMIN/x", "GET b /%61dmin", "GET b /./admin", "GET b /x/../admin", "GET b /admin;x", "GET b /admin%2fx",
		"GET b /admin%00", "GET b /admin.", "GET b /admin%3fx", "delete b /", "POST b / X-Http-Method delete", "CONNECT b /",
	} {
		if judge(line) {
			t.Errorf("allowed: %s", line)
		}
	}
}

func TestExplainResolvesOnlyWhatIsAllowed(t *testing.T) {
	p := compile(t, "GET a.example/docs")
	var asked []string
	explain := func(target string) api.NetExplanation {
		answer, err := p.Explain(api.NetQuestion{Target: target}, Reach{}, func(name string) ([]netip.Addr, error) {
			asked = append(asked, name)
			return []netip.Addr{netip.MustParseAddr("10.0.0.1")}, nil
		})
		if err != nil {
			t.Fatal(err)
		}
		return answer
	}
	if a, b := explain("https://b.example/x"), explain("PUT a.example/docs/*/x"); a.Fix != "b.example:443" || b.Fix != "PUT a.example:443/docs" || asked != nil {
		t.Errorf("%+v, %+v; asked %v", a, b, asked)
	}
	if got := explain("https://A.example./docs"); got.Verdict != api.NetDeny || !strings.Contains(got.Reason, PrivateSetting) || len(asked) != 1 {
		t.Errorf("%+v; asked %v", got, asked)
	}
}

func TestEdit(t *testing.T) {
	network := api.Network{Allow: []string{"A.example", "@x"}, Presets: map[string]api.Preset{"x": {}}}
	err := Edit(&network, api.NetworkChange{Allow: []string{"a.example.", "b.example"}, Deny: []string{"c.example"}, RemoveAllow: []string{"@x"}})
	if want := (api.Network{Allow: []string{"a.example", "b.example"}, Deny: []string{"c.example"}}); err != nil || !reflect.DeepEqual(network, want) {
		t.Errorf("%+v, %v", network, err)
	}
}

func FuzzParse(f *testing.F) {
	for text := range standardForms {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		rule, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(rule.String()); err != nil || !reflect.DeepEqual(again, rule) {
			t.Fatalf("%q is %+v, but its standard form %q is %+v, %v", text, rule, rule, again, err)
		}
	})
}

func FuzzRequest(f *testing.F) {
	p := compile(f, "a.example", "!a.example/admin")
	f.Add("x/%2e%2e;/y")
	f.Fuzz(func(t *testing.T, rest string) {
		if p.Request(To("a.example", 443), Request{Method: "GET", Target: "/admin/" + rest}).Allow {
			t.Fatalf("/admin/%s is allowed", rest)
		}
	})
}
