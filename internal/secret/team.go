//go:build linux

package secret

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// A team's secret has no hosts of its own. It goes wherever the header rules of
// that team's sandboxes put it, and no grant can name it.
const (
	teamPrefix     = "team-"
	maxHeaderRules = 256
)

var reference = regexp.MustCompile(`\$\{secret:([a-z0-9_-]{1,128})\}`)

func isTeams(key string) bool { return strings.HasPrefix(key, teamPrefix) }

func teamKey(team, name string) string {
	return fmt.Sprintf("%s%x", teamPrefix, sha256.Sum256([]byte(team+"/"+name)))
}

// CheckTeamValue refuses what SetForTeam would.
func CheckTeamValue(value string) error { return checkValue(value) }

// SetForTeam stores a team's secret, or gives it a new value.
func (s *Store) SetForTeam(team, name, value string) error {
	if err := checkValue(value); err != nil {
		return err
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	key, rec := teamKey(team, name), &record{SecretSpec: api.SecretSpec{Value: value}, UpdatedAt: s.now().UTC(), Team: team}
	if e := s.find(key); e != nil {
		rec.remember(e.current())
	}
	if err := s.vault.write(key, rec); err != nil {
		return err
	}
	s.findOrAdd(key).adopt(rec)
	return nil
}

// RemoveForTeam deletes a team's secret if there is one, and cuts the requests that are using it.
func (s *Store) RemoveForTeam(team, name string) error {
	if err := s.delete(teamKey(team, name)); !api.IsKind(err, api.NotFound) {
		return err
	}
	return nil
}

// HeaderRules are a sandbox's header rules, by their hosts. The zero value has none.
type HeaderRules struct {
	team   string
	byHost map[string]map[string]string
}

// CompileHeaders checks a network's header rules.
func CompileHeaders(network api.Network) (HeaderRules, error) {
	if len(network.Headers) > maxHeaderRules {
		return HeaderRules{}, api.Errorf(api.Invalid, "a sandbox has header rules for at most %d hosts", maxHeaderRules)
	}
	rules := HeaderRules{network.Team, map[string]map[string]string{}}
	for _, rule := range network.Headers {
		name, wild := strings.CutPrefix(rule.Host, "*.")
		host := policy.To(name, 0).Name
		if host == "" {
			return HeaderRules{}, api.Errorf(api.Invalid, "the host of a header rule is a name or *.suffix, and %.100q is neither", rule.Host)
		}
		if err := checkHeaders(rule.Set); err != nil {
			return HeaderRules{}, err
		}
		if wild {
			host = "*." + host
		}
		rules.byHost[host] = rule.Set
	}
	return rules, nil
}

func checkHeaders(set map[string]string) error {
	references := 0
	for name, value := range set {
		if !validHeader.MatchString(name) || slices.Contains(framingHeaders, http.CanonicalHeaderKey(name)) {
			return api.Errorf(api.Invalid, "a rule cannot set the header %.130q", name)
		}
		if len(value) > maxValueBytes || strings.ContainsFunc(value, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }) {
			return api.Errorf(api.Invalid, "the value of the header %s must be one line of up to 16 KiB", name)
		}
		references += len(reference.FindAllString(value, -1))
	}
	if len(set) > maxListed || references > maxListed {
		return api.Errorf(api.Invalid, "a rule sets at most %d headers, and names secrets at most as often", maxListed)
	}
	return nil
}

// For returns the headers to set on requests to a destination, if there are any.
func (h HeaderRules) For(to policy.Destination) map[string]string {
	if to.Port != httpsPort {
		return nil
	}
	set, found := h.byHost[to.Name]
	for _, rest, more := strings.Cut(to.Name, "."); more && !found; _, rest, more = strings.Cut(rest, ".") {
		set, found = h.byHost["*."+rest]
	}
	return set
}

// Setting returns a transport that applies the rules to HTTPS requests, and scrubs
// the secrets that they name from the replies. Upstream is as for RoundTrip.
func (s *Store) Setting(rules HeaderRules, to policy.Destination, upstream http.RoundTripper) http.RoundTripper {
	if set := rules.For(to); len(set) > 0 {
		return headerSetter{s, rules.team, set, upstream}
	}
	return upstream
}

type headerSetter struct {
	store    *Store
	team     string
	set      map[string]string
	upstream http.RoundTripper
}

func (h headerSetter) RoundTrip(request *http.Request) (*http.Response, error) {
	x := &exchange{store: h.store, lease: lease{to: destinationOf(request.URL.Host)}}
	if request.URL.Scheme != "https" || !x.mayCarrySecrets(request) {
		return h.upstream.RoundTrip(request)
	}
	named := map[string]bool{}
	for _, value := range h.set {
		for _, match := range reference.FindAllStringSubmatch(value, -1) {
			named[match[1]] = true
		}
	}
	if len(named) == 0 {
		return h.upstream.RoundTrip(h.fill(request.Clone(request.Context()), nil))
	}
	response, _, err := x.send(h.upstream, request, func(outbound *http.Request) ([]string, error) {
		var swaps []string
		for _, name := range slices.Sorted(maps.Keys(named)) {
			value, err := h.bind(x, name)
			if err != nil {
				return nil, err
			}
			swaps = append(swaps, api.SecretReference(name), value)
		}
		h.fill(outbound, swaps)
		return nil, nil
	})
	return response, err
}

// bind adds a secret to the exchange, and returns its value.
func (h headerSetter) bind(x *exchange, name string) (string, error) {
	e := h.store.find(teamKey(h.team, name))
	if e == nil {
		return "", api.Errorf(api.Denied, "a header rule names the secret %s, which the team does not have", name)
	}
	rec, err := h.store.spend(e, name, &x.lease)
	if err != nil {
		return "", err
	}
	x.secrets = append(x.secrets, &bound{name: name, placeholder: Placeholder(name), entry: e, sent: rec})
	return rec.Value, nil
}

func (h headerSetter) fill(request *http.Request, swaps []string) *http.Request {
	replacer := strings.NewReplacer(swaps...)
	for name, value := range h.set {
		request.Header.Set(name, replacer.Replace(value))
	}
	return request
}
