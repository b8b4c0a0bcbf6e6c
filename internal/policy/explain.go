package policy

import (
	"cmp"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
)

// Fix returns the narrowest rule that covers a destination and, if method is
// set, that method at and below path. It returns "" if no rule could. All of
// its arguments may be a guest's: a * among them never becomes a wildcard.
func Fix(d Destination, method, path string) string {
	if refuse(d) != "" || method != "" && !slices.Contains(methods, method) {
		return ""
	}
	rule := Rule{Name: d.Name, Port: int(d.Port), Method: method}
	if d.Name == "" {
		rule.Prefix = netip.PrefixFrom(d.Addr, d.Addr.BitLen())
	}
	for segment := range strings.SplitSeq(path, "/") {
		longer := rule
		longer.Path = slices.Clone(rule.Path)
		if method == "" || strings.Contains(segment, "*") || longer.readPath(segment) != nil || len(longer.String()) > maxRuleBytes {
			break
		}
		rule = longer
	}
	if _, err := ParseAllow(rule.String()); err != nil {
		return ""
	}
	return rule.String()
}

// Explain answers a question as the gateway would. It calls resolve only for a
// name that the rules allow, so that explaining carries nothing out either.
func (p *Policy) Explain(question api.NetQuestion, reach Reach, resolve func(name string) ([]netip.Addr, error)) (api.NetExplanation, error) {
	d, request, err := readQuestion(question)
	if err != nil {
		return api.NetExplanation{}, err
	}
	out := api.NetExplanation{Host: d.Host(), Port: int(d.Port), Inspected: p.Inspects(d)}
	verdict := p.Connect(d)
	if out.Inspected {
		verdict = p.Request(d, request)
		out.Method = request.Method
		out.Path, _, _ = strings.Cut(request.Target, "?")
	}
	if verdict.Allow && !isHost(d.Name) {
		addrs := []netip.Addr{d.Addr}
		if d.Name != "" {
			if addrs, err = resolve(d.Name); err != nil {
				out.Error = "the name does not resolve: " + err.Error()
			}
		}
		byRules := verdict
		for _, addr := range addrs {
			if verdict = p.Resolved(d, addr, reach); verdict.Allow {
				verdict, out.Address = byRules, plain(addr).String()
				break
			}
		}
	}
	out.Verdict, out.Rule, out.Reason = verdict.Event("", "", 0).Verdict, verdict.Rule, verdict.Reason
	if !verdict.Allow && Unlisted(verdict.Reason) {
		out.Fix = Fix(d, out.Method, out.Path)
	}
	return out, nil
}

func readQuestion(question api.NetQuestion) (d Destination, r Request, err error) {
	bad := func(why string) error {
		return api.Errorf(api.Invalid, "cannot explain that: %s", why).WithHint("Give a URL such as https://example.com/path, or host:port.")
	}
	target := strings.TrimSpace(question.Target)
	if method, rest, ok := strings.Cut(target, " "); ok && slices.Contains(methods, strings.ToUpper(method)) {
		question.Method, target = method, strings.TrimSpace(rest)
	}
	r.Method = strings.ToUpper(cmp.Or(question.Method, "GET"))
	scheme, rest, isURL := strings.Cut(target, "://")
	if !isURL || strings.Contains(scheme, "/") {
		scheme, rest = "https", target
	}
	end := strings.IndexAny(rest+"/", "/?#")
	host, port := splitPort(rest[strings.LastIndexByte(rest[:end], '@')+1 : end])
	if d.Name, d.Addr, err = ParseHost(host); err != nil {
		return d, r, bad(err.Error())
	}
	if scheme = strings.ToLower(scheme); port == "" {
		port = ":" + strconv.Itoa(cmp.Or(webPorts[scheme], otherPorts[scheme]))
	}
	number, err := strconv.ParseUint(port[1:], 10, 16)
	if err != nil || number == 0 {
		return d, r, bad("it needs a port from 1 to 65535")
	}
	parsed, err := url.Parse("http://host" + rest[end:])
	if err != nil {
		return d, r, bad("its path is malformed")
	}
	d.Port, r.Target = uint16(number), parsed.RequestURI()
	return d, r, nil
}
