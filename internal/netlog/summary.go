package netlog

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// maxGroups bounds each list of a summary, since a guest can make up names without end.
const maxGroups = 2000

type summary struct {
	used    map[use]bool
	blocked []api.NetBlocked
	places  map[api.NetBlocked]int // of each group in blocked, by its fields less path and count
	reached map[string]bool        // the hosts that more than a lookup was refused for
	omitted int64
}

// use is a destination, and the rule that allowed it.
type use struct {
	host, rule string
	port       int
	request    bool
}

// Summarize reads the rest of a log, and sums it up.
func Summarize(reader *Reader) (api.NetSummary, error) {
	s := summary{used: map[use]bool{}, places: map[api.NetBlocked]int{}, reached: map[string]bool{}}
	err := reader.Read(func(event api.NetEvent) error {
		s.add(event)
		return nil
	})
	return s.result(), err
}

func (s *summary) add(e api.NetEvent) {
	switch {
	case e.Kind == api.NetDropped:
		s.omitted += e.Dropped
	case e.Verdict != api.NetAllow:
		s.addBlocked(e)
	case e.Kind != api.NetLookup:
		key := use{e.Host, e.Rule, e.Port, e.Kind == api.NetRequest}
		if len(s.used) < maxGroups {
			s.used[key] = true
		} else if !s.used[key] {
			s.omitted++
		}
	}
}

func (s *summary) addBlocked(e api.NetEvent) {
	if e.Kind == api.NetLookup && strings.HasSuffix(strings.TrimSuffix(e.Host, "."), ".arpa") {
		return // programs ask for the names of addresses, and do without
	}
	if e.Kind == api.NetLookup && !slices.Contains([]string{"", "A", "AAAA"}, e.Protocol) {
		return // no rule would get it a record, as when apt asks for SRV
	}
	key := api.NetBlocked{Host: e.Host, Port: e.Port, Method: e.Method, Rule: e.Rule, Reason: e.Reason}
	path := e.Path
	if strings.HasSuffix(path, cutMark) {
		path = path[:max(strings.LastIndexByte(path, '/'), 0)]
	}
	place, known := s.places[key]
	if !known {
		if place = len(s.blocked); place == maxGroups {
			s.omitted++
			return
		}
		s.places[key], s.blocked = place, append(s.blocked, key)
		s.blocked[place].Path = path
		s.reached[e.Host] = s.reached[e.Host] || e.Kind != api.NetLookup
	}
	group := &s.blocked[place]
	group.Count++
	for !strings.HasPrefix(path+"/", strings.TrimSuffix(group.Path, "/")+"/") && group.Path != "" {
		group.Path = group.Path[:max(strings.LastIndexByte(group.Path, '/'), 0)]
	}
}

func (s *summary) result() api.NetSummary {
	out := api.NetSummary{Blocked: []api.NetBlocked{}, Omitted: s.omitted}
	used, missing := map[string]bool{}, map[string]bool{}
	for each := range s.used {
		used[each.narrowest()] = true
	}
	for _, group := range s.blocked {
		if group.Port == 0 && s.reached[group.Host] {
			continue // the connection says more than its lookup
		}
		if policy.Unlisted(group.Reason) {
			method := group.Method
			if !policy.UnlistedRequest(group.Reason) {
				method = ""
			}
			group.Fix = policy.Fix(policy.To(group.Host, uint16(group.Port)), method, group.Path)
			missing[group.Fix] = !used[group.Fix]
		}
		out.Blocked = append(out.Blocked, group)
	}
	out.Used, out.Missing = fewest(used), fewest(missing)
	return out
}

// narrowest returns the rule that allowed something, cut down to the one host
// and port. A preset is kept, as is a method or a path.
func (u use) narrowest() string {
	rule, err := policy.Parse(u.rule)
	d := policy.To(u.host, uint16(u.port))
	switch {
	case err != nil: // it is a secret's
		return ""
	case rule.Preset != "":
		return u.rule
	case policy.Fix(d, "", "") == "", !u.request && (rule.Method != "" || rule.Path != nil):
		return "" // a connection's rule need not be the one that its requests used
	}
	narrow := policy.Rule{Name: d.Name, Port: u.port, Method: rule.Method, Path: rule.Path}
	if d.Name == "" {
		narrow.Prefix = netip.PrefixFrom(d.Addr, d.Addr.BitLen())
	}
	return narrow.String()
}

// fewest sorts rules, and writes one bare host for its ports 80 and 443.
func fewest(set map[string]bool) []string {
	maps.DeleteFunc(set, func(rule string, wanted bool) bool { return rule == "" || !wanted })
	for _, rule := range slices.Collect(maps.Keys(set)) {
		if host, ok := strings.CutSuffix(rule, ":443"); ok && set[host+":80"] && !strings.Contains(host, "/") && !strings.HasSuffix(host, api.HostName) {
			delete(set, rule)
			delete(set, host+":80")
			set[host] = true
		}
	}
	return append([]string{}, slices.Sorted(maps.Keys(set))...)
}
