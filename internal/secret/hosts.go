//go:build linux

package secret

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

const httpPort, httpsPort = 80, 443

// destination is where a request goes. Its host is in its standard form, or empty if it has none.
type destination struct {
	host string
	port int
}

func destinationOf(authority string) destination {
	u := url.URL{Host: authority}
	port, _ := strconv.Atoi(cmp.Or(u.Port(), strconv.Itoa(httpsPort))) // no secret has the port 0
	return destination{host: policy.To(u.Hostname(), 0).Host(), port: port}
}

// standardHost takes the rules that name hosts. A wider one would hand the value to whoever asks.
func standardHost(text string) (string, error) {
	const hint = "Write HOST, HOST:PORT or *.SUFFIX. To restrict paths or methods, use --deny."
	rule, err := policy.Parse(text)
	var problem string
	switch {
	case err != nil:
		return "", api.AsError(err).WithHint(hint)
	case rule.Preset != "", rule.Any, rule.CIDR, rule.Port == policy.AnyPort, rule.Wildcard && !strings.Contains(rule.Name, "."):
		problem = "it does not name a service"
	case rule.Method != "", len(rule.Path) > 0:
		problem = "a secret is bound to a whole host"
	case rule.Port == httpPort, strings.HasPrefix(strings.ToLower(text), "http://"):
		problem = "a secret is sent over HTTPS only"
	default:
		return rule.String(), nil
	}
	return "", api.Errorf(api.Invalid, "%s cannot be a secret's host: %s", rule, problem).WithHint(hint)
}

// goesTo reports whether the value may be sent to a destination.
func (r *record) goesTo(to destination) bool {
	return r.Team != "" || slices.ContainsFunc(r.rules, func(rule policy.Rule) bool {
		switch {
		case cmp.Or(rule.Port, httpsPort) != to.port:
			return false
		case rule.Wildcard:
			return strings.HasSuffix(to.host, "."+rule.Name)
		case rule.Name != "":
			return to.host == rule.Name
		}
		return to.host == rule.Prefix.Addr().String()
	})
}

func (r *record) parseHosts() error {
	for _, host := range r.Hosts {
		rule, err := policy.Parse(host)
		if err != nil {
			return err
		}
		r.rules = append(r.rules, rule)
	}
	return nil
}

// Covers reports whether a granted secret may go to a destination, whose connections must then be inspected.
func (s *Store) Covers(grants []api.SecretGrant, to policy.Destination) bool {
	return slices.ContainsFunc(grants, func(grant api.SecretGrant) bool {
		e := s.find(keyOf(grant))
		return e != nil && e.current() != nil && e.current().goesTo(destination{to.Host(), int(to.Port)})
	})
}
