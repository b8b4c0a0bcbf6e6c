//go:build linux

package e2b

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/image/registry"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// vendorsBase is the image that the SDKs build on unless told otherwise.
const vendorsBase = "e2bdev/base"

type registryLogin struct {
	Type               string `json:"type"`
	Username           string `json:"username"`
	Password           string `json:"password"`
	ServiceAccountJSON string `json:"serviceAccountJson"`
	AWSAccessKeyID     string `json:"awsAccessKeyId"`
	AWSSecretAccessKey string `json:"awsSecretAccessKey"`
	AWSRegion          string `json:"awsRegion"`
}

func (l *registryLogin) at(host string) (*api.RegistryAuth, error) {
	switch {
	case l == nil:
		return nil, nil
	case l.Type == "registry":
		return &api.RegistryAuth{Registry: host, Username: l.Username, Password: l.Password}, nil
	case l.Type == "gcp":
		return &api.RegistryAuth{Registry: host, Username: "_json_key", Password: l.ServiceAccountJSON}, nil
	}
	return nil, notImplemented("fromAWSRegistry, or logins of another type than registry and gcp").
		WithHint("Use fromImage with the user AWS and the output of `aws ecr get-login-password`.")
}

// pulledName keeps an image that a build has pulled from being taken for one of the operator's.
func pulledName(v *version) string { return v.Source.Name + "-from" }

// startOf returns the daemon's name for the image that a build begins with.
func (s *Server) startOf(ctx context.Context, team string, v *version, plan buildPlan) (string, error) {
	ref := plan.FromImage
	if ref == "" || strings.TrimSuffix(ref, ":latest") == vendorsBase {
		ref = api.BaseImage
	}
	if plan.FromTemplate == "" && !s.isShared(ref) {
		return pulledName(v), s.pull(ctx, team, ref, plan.FromImageRegistry, pulledName(v))
	}
	from, err := s.resolve(ctx, team, cmp.Or(plan.FromTemplate, ref))
	if from.Snapshot {
		err = notImplemented("fromTemplate with a snapshot")
	}
	return from.Name, err
}

func (s *Server) pull(ctx context.Context, team, ref string, login *registryLogin, as string) error {
	client := s.Sandboxes.Registry()
	host, err := client.Host(ref)
	if err != nil {
		return err
	}
	auth, err := login.at(host)
	if err != nil {
		return err
	}
	settings := s.Sandboxes.Settings
	network := api.Network{Team: team, Deny: settings.All(config.DenyEgress)}
	if settings.Get(config.MaxEgress) != config.EgressClosed {
		network.Allow = []string{anyHost}
	}
	rules, err := policy.New(network)
	if err != nil {
		return err
	}
	var operators string
	if client.Default != registry.None {
		operators, _, _ = strings.Cut(client.Default, "/")
	}
	guarded := &http.Transport{DialContext: dialWithin(rules, s.Sandboxes.HostNetwork().Reach), TLSHandshakeTimeout: time.Minute}
	defer guarded.CloseIdleConnections()
	client.As, client.Transport, client.Known = as, teamTransport{operators, guarded}, s.catalog.of(team).images()
	img, err := client.Pull(ctx, ref, auth, nil)
	if err == nil {
		img.Release()
	}
	return err
}

// images is never nil.
func (h *holdings) images() []string {
	names := []string{}
	for _, t := range h.Templates {
		for _, v := range t.Builds {
			if !t.Snapshot && v.Status == ready {
				names = append(names, v.Source.Name)
			}
		}
	}
	return names
}

// teamTransport holds a pull that a key asked for to the key's limits, redirects and
// token servers included. Only the registry that the operator chose is exempt.
type teamTransport struct {
	operators string
	guarded   http.RoundTripper
}

func (t teamTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Host == t.operators {
		return http.DefaultTransport.RoundTrip(r)
	}
	return t.guarded.RoundTrip(r)
}

// dialWithin judges each address just before it is connected to.
func dialWithin(rules *policy.Policy, reach policy.Reach) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		host, _, _ := net.SplitHostPort(address)
		refusal := errors.New("a key may not pull from " + host)
		dialer := net.Dialer{Timeout: time.Minute, Control: func(_, resolved string, _ syscall.RawConn) error {
			to, err := netip.ParseAddrPort(resolved)
			if verdict := rules.Resolved(policy.To(host, to.Port()), to.Addr(), reach); err != nil || !verdict.Allow {
				return refusal
			}
			return nil
		}}
		conn, err := dialer.DialContext(ctx, network, address)
		if _, lookup := errors.AsType[*net.DNSError](err); lookup || errors.Is(err, refusal) {
			// The whole error would tell what the server's own resolver says of private names.
			err = fmt.Errorf("%w: it is unknown, private or denied", refusal)
		}
		return conn, err
	}
}
