package edge

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
)

// The ports at which E2B's clients expect a service in every sandbox.
const (
	EnvdPort        = 49983
	InterpreterPort = 49999
)

const (
	sandboxHeader = "E2b-Sandbox-Id"
	portHeader    = "E2b-Sandbox-Port"
)

var portHost = regexp.MustCompile(`^([0-9]+)-([a-z0-9]+)\.(.+)$`)

// Target is the port of a sandbox that a request is for. Nothing has checked that there is one.
type Target struct {
	SandboxID string
	Port      int
}

type targetKey struct{}

// TargetOf returns the target of a request that came through HandleService, and zero for any other.
func TargetOf(ctx context.Context) Target {
	target, _ := ctx.Value(targetKey{}).(Target)
	return target
}

func withTarget(r *http.Request, target Target) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), targetKey{}, target))
}

// PortURL is where a server in a sandbox is reached.
func (s *Server) PortURL(sandboxID string, port int) string {
	scheme, _, _ := strings.Cut(s.Status.URL, ":")
	return scheme + "://" + strconv.Itoa(port) + "-" + sandboxID + "." + s.Status.Domain
}

// target is zero for a request to the API. The host is looked at first, and one of a port's
// form never leads to the API, so that a guest's page can reach nothing else from its origin.
func (s *Server) target(r *http.Request) (Target, error) {
	if parts := portHost.FindStringSubmatch(hostName(r.Host)); parts != nil {
		if parts[3] != hostName(s.Status.Domain) {
			return Target{}, api.Errorf(api.NotFound, "ports are served under %s, not %s", s.Status.Domain, parts[3]).
				WithHint("The operator sets this with `paddock serve --domain`.")
		}
		return newTarget(parts[2], parts[1])
	}
	id := r.Header.Get(sandboxHeader)
	if id == "" {
		return Target{}, nil
	}
	target, err := newTarget(id, cmp.Or(r.Header.Get(portHeader), strconv.Itoa(EnvdPort)))
	if err == nil && s.Relay == nil && s.services[target.Port] == nil {
		err = api.Errorf(api.Invalid, "a sandbox's own servers are not served on the API's origin").WithHint("Use %s.", s.PortURL(id, target.Port))
	}
	return target, err
}

func newTarget(id, port string) (Target, error) {
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return Target{}, api.Errorf(api.Invalid, "%q is not a port", port)
	}
	return Target{SandboxID: id, Port: int(number)}, nil
}

func hostName(host string) string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	return strings.TrimSuffix(strings.ToLower(host), ".")
}

// forSandbox reports whether a request names a sandbox, well or not.
func forSandbox(r *http.Request) bool {
	return r.Header.Get(sandboxHeader) != "" || portHost.MatchString(hostName(r.Host))
}
