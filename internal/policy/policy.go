// Package policy decides what a sandbox may reach. Its functions are pure: they
// send nothing and look nothing up. The gateway asks, in this order:
//
//	Lookup    for a DNS question
//	Connect   for a connection, before any name is resolved
//	Resolved  for each address that it is about to dial
//	Inspects  whether to read the requests, and if so
//	Request   for each of them
package policy

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
)

// MaxRules bounds the rules of one sandbox, those in its presets included.
const MaxRules = 50_000

const (
	reasonUnlisted = "no rule allows "
	reasonRequest  = reasonUnlisted + "this method and path"
	reasonAllowed  = "a rule allows it"
	reasonDenied   = "a rule denies it"
	reasonBadHost  = "the host is not a valid name or address"
	reasonMetadata = "a cloud's metadata service is never reachable"
)

// Verdict is a decision and its grounds. The zero value denies.
type Verdict struct {
	Allow bool
	// Rule is the rule that decided, or the preset that holds it. It may be empty.
	Rule   string
	Reason string
}

// Event returns the log's entry for the verdict, for the caller to add to.
func (v Verdict) Event(kind api.NetKind, host string, port uint16) api.NetEvent {
	event := api.NetEvent{Kind: kind, Host: host, Port: int(port), Verdict: api.NetDeny, Rule: v.Rule, Reason: v.Reason}
	if v.Allow {
		event.Verdict = api.NetAllow
	}
	return event
}

// Unlisted reports whether a refusal with this reason only lacks a rule that allows it.
func Unlisted(reason string) bool { return strings.Contains(reason, reasonUnlisted) }

// UnlistedRequest is Unlisted for a request to a destination where others are allowed.
func UnlistedRequest(reason string) bool { return strings.Contains(reason, reasonRequest) }

// Policy is a set of rules. It never changes, and is safe for concurrent use.
type Policy struct {
	allow, deny index
	size        int
	open        bool
	// publicOnly keeps a team out of what the operator has opened for their own sandboxes.
	publicOnly bool
}

// Grant allows something on other grounds than the sandbox's own rules, as a secret does its hosts.
type Grant struct {
	Rule  string
	Label string // how verdicts name it, such as "secret NAME"; the rule if empty
}

// New compiles a network's rules. Its errors are *api.Error.
func New(network api.Network, grants ...Grant) (*Policy, error) {
	p := &Policy{allow: newIndex(false), deny: newIndex(true), publicOnly: network.Team != ""}
	for _, text := range network.Allow {
		if err := p.add(&p.allow, text, "", network.Presets); err != nil {
			return nil, err
		}
	}
	for _, grant := range grants {
		if err := p.add(&p.allow, grant.Rule, grant.Label, nil); err != nil {
			return nil, err
		}
	}
	for _, text := range network.Deny {
		if err := p.add(&p.deny, text, "", network.Presets); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *Policy) add(x *index, text, label string, presets map[string]api.Preset) error {
	if p.size++; p.size > MaxRules {
		return api.Errorf(api.Exhausted, "a sandbox has at most %d rules", MaxRules).WithHint("Cover more with each: *.suffix, or a CIDR.")
	}
	parse := ParseAllow
	if x.deny {
		parse = Parse
	}
	rule, err := parse(text)
	if err != nil {
		return err
	}
	label = cmp.Or(label, rule.String())
	if p.publicOnly && !x.deny && isHost(rule.Name) {
		return api.Errorf(api.Denied, "a team's sandbox cannot reach %s", api.HostName)
	}
	if rule.Preset == "" {
		p.open = p.open || !x.deny && (rule.Any || rule.CIDR && rule.Prefix.Bits() == 0)
		x.add(rule, label)
		return nil
	}
	preset, known := presets[rule.Preset]
	if !known {
		return api.Errorf(api.Invalid, "the request does not say what %s means", rule).
			WithHint("Give its rules under network.presets, as the paddock command and the Go client do.")
	}
	for _, inner := range preset.Rules {
		if err := p.add(x, inner, label, nil); err != nil {
			return err
		}
	}
	return nil
}

// ParseAllow is Parse for a rule that allows. It also refuses one that could never take effect.
func ParseAllow(text string) (Rule, error) {
	rule, err := Parse(text)
	switch {
	case err != nil:
		return rule, err
	case isHost(rule.Name) && (rule.Wildcard || rule.Port <= 0):
		return rule, api.Errorf(api.Invalid, "bad rule %q: name one port of the host, as in %s:11434", rule, api.HostName)
	case slices.Contains(metadataNames, rule.Name), rule.Prefix.IsSingleIP() && IsMetadata(rule.Prefix.Addr()):
		return rule, api.Errorf(api.Invalid, "bad rule %q: %s", rule, reasonMetadata).
			WithHint("To let a sandbox use a cloud's key, see `paddock secret`.")
	}
	return rule, nil
}

func isHost(name string) bool { return name == api.HostName }

// Open reports whether the rules allow any host on the internet.
func (p *Policy) Open() bool { return p.open }

// refuse returns a reason if no rule could allow the destination.
func refuse(d Destination) string {
	switch {
	case d.Name == "" && !d.Addr.IsValid():
		return reasonBadHost
	case slices.Contains(metadataNames, d.Name), d.Name == "" && IsMetadata(d.Addr):
		return reasonMetadata
	}
	return ""
}

// Lookup judges a name, in any spelling: it is allowed if some port of it may be.
func (p *Policy) Lookup(name string) Verdict {
	d := To(name, 0) // no rule has port 0, so only those for all ports cover it
	if reason := refuse(d); reason != "" {
		return Verdict{Reason: reason}
	}
	if rule := p.deny.cover(d).whole; rule != "" {
		return Verdict{Rule: rule, Reason: reasonDenied}
	}
	var room [8]*site
	if sites := p.allow.sites(room[:0], d); len(sites) > 0 {
		return Verdict{Allow: true, Rule: sites[0].first, Reason: reasonAllowed}
	}
	return Verdict{Reason: reasonUnlisted + "this name"}
}

// Connect judges a connection by its name, or by its address if it has none.
// One that is allowed must still pass Resolved, and Request if Inspects says so.
// A server name or a Host that differs from the destination needs a verdict of its own.
func (p *Policy) Connect(d Destination) Verdict {
	verdict, _, _ := p.connect(d)
	return verdict
}

func (p *Policy) connect(d Destination) (v Verdict, allow, deny cover) {
	if v.Reason = refuse(d); v.Reason != "" {
		return v, allow, deny
	}
	allow, deny = p.allow.cover(d), p.deny.cover(d)
	switch {
	case deny.whole != "":
		v = Verdict{Rule: deny.whole, Reason: reasonDenied}
	case allow.whole != "":
		v = Verdict{Allow: true, Rule: allow.whole, Reason: reasonAllowed}
	case allow.partial != "":
		v = Verdict{Allow: true, Rule: allow.partial, Reason: "a rule allows some requests"}
	default:
		v.Reason = reasonUnlisted + "this host and port"
	}
	return v, allow, deny
}

// Resolved is Connect, and then judges the address that would be dialled: what
// d's name resolved to, or d's own. It is not for api.HostName, which Connect decides.
func (p *Policy) Resolved(d Destination, addr netip.Addr, reach Reach) Verdict {
	verdict := p.Connect(d)
	if !verdict.Allow {
		return verdict
	}
	if p.publicOnly {
		reach.Private = nil
	}
	if kind := reach.Check(addr); !kind.Allow {
		return kind
	}
	if d.Name == "" && plain(d.Addr) == plain(addr) {
		return verdict
	}
	// Requests are judged by name, so a rule against some of an address's takes the whole connection.
	for _, each := range spellings(addr) {
		for _, s := range p.deny.addressSites(nil, each) {
			if root := cmp.Or(s.ports[int(d.Port)], s.ports[AnyPort]); root != nil {
				return Verdict{Rule: cmp.Or(root.whole, root.partial), Reason: "a rule denies its address, " + plain(addr).String()}
			}
		}
	}
	return verdict
}

// Inspects reports whether the verdict on a destination depends on each
// request. If so, whatever is not HTTP must be refused there.
func (p *Policy) Inspects(d Destination) bool {
	verdict, allow, deny := p.connect(d)
	return verdict.Allow && (allow.whole == "" || deny.partial != "")
}
