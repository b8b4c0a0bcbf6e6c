//go:build linux

package e2b

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

const (
	anyPort = ":*"
	anyHost = "*" + anyPort
	// maxEntries bounds allowOut and denyOut, each.
	maxEntries = 1000
)

var (
	hostPattern     = regexp.MustCompile(`^(\*\.)?[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*\.?$`)
	maskPattern     = regexp.MustCompile(`^([A-Za-z0-9_.:\[\]-]|\$\{PORT\}){0,255}$`)
	secretReference = regexp.MustCompile(`\$\{e2b\.secrets\.([A-Za-z0-9_-]{1,128})\}`)
	// allTraffic stands for IPv6 too.
	allTraffic = netip.MustParsePrefix("0.0.0.0/0")
)

// egress is the part of a network that can be changed.
type egress struct {
	AllowOut    []string                 `json:"allowOut,omitempty"`
	DenyOut     []string                 `json:"denyOut,omitempty"`
	Rules       map[string][]networkRule `json:"rules,omitempty"`
	DNSServers  []string                 `json:"dnsServers,omitempty"`
	EgressProxy map[string]any           `json:"egressProxy,omitempty"`
}

type networkRule struct {
	Transform struct {
		Headers map[string]string `json:"headers,omitempty"`
	} `json:"transform,omitzero"`
}

type networkConfig struct {
	egress
	AllowPublicTraffic *bool  `json:"allowPublicTraffic,omitempty"`
	MaskRequestHost    string `json:"maskRequestHost,omitempty"`
	HTTPSPorts         []int  `json:"httpsPorts,omitempty"`
}

func (n networkConfig) checkIngress() error {
	if !maskPattern.MatchString(n.MaskRequestHost) {
		return api.Errorf(api.Invalid, "maskRequestHost must be HOST or HOST:PORT, in which ${PORT} may stand")
	}
	if len(n.HTTPSPorts) > maxEntries || slices.ContainsFunc(n.HTTPSPorts, func(port int) bool { return port < 1 || port > 65535 }) {
		return api.Errorf(api.Invalid, "httpsPorts takes up to %d ports from 1 to 65535", maxEntries)
	}
	return nil
}

func (e egress) wording() json.RawMessage {
	data, _ := json.Marshal(e) // it came from JSON
	return data
}

// networkFor refuses what the operator would never let through.
func (s *Server) networkFor(team string, asked egress, internet *bool) (api.Network, error) {
	settings := s.Sandboxes.Settings
	sealed := settings.Get(config.MaxEgress) == config.EgressClosed
	network, err := asked.translate(team, internet, !sealed && settings.Get(config.DefaultEgress) == config.EgressPublic)
	if err == nil && sealed && len(network.Allow) > 0 {
		err = api.Errorf(api.Denied, "this server allows its sandboxes no egress").WithHint("The operator chooses that with --max-egress.")
	}
	return network, err
}

// translate turns E2B's rules, in which allow beats deny, into Paddock's, in which deny
// wins. Internet is nil if the request does not say. No denial ever opens anything.
func (e egress) translate(team string, internet *bool, openByDefault bool) (api.Network, error) {
	// E2B's users pass keys in variables as a matter of course.
	network := api.Network{Team: team, ExposeKeys: true}
	allowed, names := splitEntries(e.AllowOut)
	denied, deniedNames := splitEntries(e.DenyOut)
	closed := isFalse(internet) || slices.Contains(denied, allTraffic)
	if err := e.check(names, deniedNames, closed); err != nil {
		return network, err
	}
	network.Allow = names
	for _, prefix := range allowed {
		network.Allow = append(network.Allow, ruleFor(prefix))
	}
	if !closed && !slices.Contains(allowed, allTraffic) && (internet != nil || openByDefault) {
		network.Allow = append(network.Allow, anyHost)
		for _, prefix := range denied {
			for _, rest := range subtract(prefix, allowed) {
				network.Deny = append(network.Deny, ruleFor(rest))
			}
			if len(network.Deny) > policy.MaxRules {
				return network, api.Errorf(api.Invalid, "allowOut cuts denyOut into more than %d ranges", policy.MaxRules).WithHint("Allow fewer, larger ranges.")
			}
		}
	}
	var err error
	network.Headers, err = e.headerRules()
	return network, err
}

func (e egress) check(names, deniedNames []string, closed bool) error {
	switch {
	case len(e.DNSServers) > 0:
		return notImplemented("network.dnsServers").WithHint("The server's own resolver answers for the allowed names.")
	case e.EgressProxy != nil:
		return notImplemented("network.egressProxy").WithHint("The operator can give the server a proxy for all sandboxes.")
	case len(e.AllowOut) > maxEntries || len(e.DenyOut) > maxEntries:
		return api.Errorf(api.Invalid, "allowOut and denyOut take up to %d entries each", maxEntries)
	case len(deniedNames) > 0:
		return api.Errorf(api.Invalid, "denyOut takes addresses and CIDRs, and %.100q is neither", deniedNames[0])
	case len(names) > 0 && !closed:
		return api.Errorf(api.Invalid, "names in allowOut need ALL_TRAFFIC (0.0.0.0/0) in denyOut")
	}
	for _, name := range names {
		if !hostPattern.MatchString(name) {
			return api.Errorf(api.Invalid, "allowOut takes addresses, CIDRs, names and *.names, and %.100q is none of them", name)
		}
	}
	return nil
}

func splitEntries(entries []string) (prefixes []netip.Prefix, names []string) {
	for _, entry := range entries {
		if prefix, err := netip.ParsePrefix(entry); err == nil {
			prefixes = append(prefixes, prefix.Masked())
		} else if addr, err := netip.ParseAddr(entry); err == nil {
			prefixes = append(prefixes, netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen()))
		} else {
			names = append(names, entry)
		}
	}
	return prefixes, names
}

func ruleFor(prefix netip.Prefix) string {
	switch {
	case prefix == allTraffic:
		return anyHost
	case prefix.Addr().Is6():
		return "[" + prefix.String() + "]" + anyPort
	}
	return prefix.String() + anyPort
}

// subtract returns what is left of a range without the holes.
func subtract(whole netip.Prefix, holes []netip.Prefix) []netip.Prefix {
	holes = slices.DeleteFunc(slices.Clone(holes), func(hole netip.Prefix) bool { return !hole.Overlaps(whole) })
	switch {
	case len(holes) == 0:
		return []netip.Prefix{whole}
	case slices.ContainsFunc(holes, func(hole netip.Prefix) bool { return hole.Bits() <= whole.Bits() }):
		return nil
	}
	bits, bytes := whole.Bits(), whole.Addr().AsSlice()
	bytes[bits/8] |= 0x80 >> (bits % 8)
	upper, _ := netip.AddrFromSlice(bytes)
	return append(subtract(netip.PrefixFrom(whole.Addr(), bits+1), holes), subtract(netip.PrefixFrom(upper, bits+1), holes)...)
}

func (e egress) headerRules() (rules []api.HeaderRule, _ error) {
	for _, host := range slices.Sorted(maps.Keys(e.Rules)) {
		rule := api.HeaderRule{Host: host, Set: map[string]string{}}
		for _, given := range e.Rules[host] {
			for name, value := range given.Transform.Headers {
				value = secretReference.ReplaceAllStringFunc(value, func(reference string) string {
					return api.SecretReference(strings.ToLower(secretReference.FindStringSubmatch(reference)[1]))
				})
				if strings.Contains(value, "${e2b.") {
					return nil, notImplemented("${e2b.identity...} placeholders, or any other than ${e2b.secrets.NAME}")
				}
				rule.Set[http.CanonicalHeaderKey(name)] = value
			}
		}
		rules = append(rules, rule)
	}
	return rules, nil
}

func (s *Server) updateNetwork(w http.ResponseWriter, r *http.Request, o owned) error {
	var request struct {
		egress
		AllowInternetAccess *bool `json:"allow_internet_access"`
	}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	network, err := s.networkFor(o.Team, request.egress, request.AllowInternetAccess)
	if err != nil {
		return err
	}
	o.state.Egress = request.wording()
	return noContent(w, s.Sandboxes.ReplaceNetwork(r.Context(), o.ID, network, o.state.encode()))
}
