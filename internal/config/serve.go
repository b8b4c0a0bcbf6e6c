package config

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

// What the sandboxes of teams may reach.
const (
	EgressClosed = "closed" // nothing
	EgressPublic = "public" // every public address
)

var (
	egressLevels = []string{EgressClosed, EgressPublic}
	logFormats   = []string{"text", "json"}
	logLevels    = []string{"debug", "info", "warn", "error"}

	domainPattern = regexp.MustCompile(`^([a-z0-9]([a-z0-9-]*[a-z0-9])?\.)*[a-z]([a-z0-9-]*[a-z0-9])?(:[0-9]{1,5})?$`)
)

// The daemon's keys for `paddock serve`, which has a flag for each.
var (
	Listen = &Key{Name: "listen", Usage: "listen on `ADDR` (default 127.0.0.1:7233)", parse: parseListen, fallback: "127.0.0.1:7233"}
	Domain = &Key{Name: "domain", Usage: "serve ports at PORT-ID.`DOMAIN` (default localhost)", parse: parseDomain, fallback: "localhost"}
	URL    = &Key{Name: "url", Usage: "the `URL` by which clients reach the server, if a proxy is in front", parse: parseURL}

	TLSCert = &Key{Name: "tls-cert", Usage: "serve HTTPS with the certificate chain in `FILE`", parse: parsePath}
	TLSKey  = &Key{Name: "tls-key", Usage: "the certificate's private key is in `FILE`", parse: parsePath}

	DefaultEgress = &Key{Name: "default-egress", Usage: "`ACCESS` of a sandbox that asks for none: closed (default) or public",
		Choices: egressLevels, parse: oneOf(egressLevels), fallback: EgressClosed}
	MaxEgress = &Key{Name: "max-egress", Usage: "the most `ACCESS` that a key may ask for: closed or public (default)",
		Choices: egressLevels, parse: oneOf(egressLevels), fallback: EgressPublic}
	DenyEgress   = &Key{Name: "deny-egress", Usage: "deny `RULE` to every key, whatever it asks for", List: true, parse: Deny.parse}
	MinIsolation = &Key{Name: "min-isolation", Usage: "the weakest `TIER` allowed (default: gvisor for keys, any for you)",
		Choices: tiers, parse: oneOf(tiers), fallback: "gvisor"}
	DefaultIsolation = &Key{Name: "default-isolation", Usage: "the `TIER` of a sandbox that asks for none (default gvisor)",
		Choices: tiers, parse: oneOf(tiers), fallback: "gvisor"}

	Prepare = &Key{Name: "prepare", Usage: "make the built-in `TEMPLATE` at the start, and not on first use",
		List: true, Choices: BuiltInImages, parse: oneOf(BuiltInImages)}

	MetricsListen = &Key{Name: "metrics-listen", Usage: "serve Prometheus metrics, without a key, on `ADDR`", parse: parseListen}
	LogFormat     = &Key{Name: "log-format", Usage: "log in `FORMAT`: text (default) or json", Choices: logFormats, parse: oneOf(logFormats), fallback: "text"}
	LogLevel      = &Key{Name: "log-level", Usage: "log from `LEVEL` up: debug, info (default), warn or error", Choices: logLevels, parse: oneOf(logLevels), fallback: "info"}

	ServeKeys = append([]*Key{Listen, Domain, URL, TLSCert, TLSKey, DefaultEgress, MaxEgress, DenyEgress, MinIsolation, DefaultIsolation, Prepare, MetricsListen, LogFormat, LogLevel}, clusterKeys...)
)

// Variable names the variable that stands for one of the daemon's keys.
func (k *Key) Variable() string {
	return "PADDOCK_" + strings.ToUpper(strings.ReplaceAll(k.Name, "-", "_"))
}

// TierAtLeast reports whether tier is as strong as weakest, or stronger.
func TierAtLeast(tier, weakest string) bool { return noWeaker(tier, weakest) }

// StrongerTier returns the stronger of two.
func StrongerTier(a, b string) string {
	if noWeaker(a, b) {
		return a
	}
	return b
}

// parseListen takes a port alone to be on loopback.
func parseListen(text, _ string) (string, error) {
	address := text
	if !strings.Contains(text, ":") {
		address = "127.0.0.1:" + text
	}
	_, port, err := net.SplitHostPort(address)
	if _, notPort := strconv.ParseUint(port, 10, 16); errors.Join(err, notPort) != nil {
		return "", fmt.Errorf("%q is not PORT or HOST:PORT", text)
	}
	return address, nil
}

func parseDomain(text, _ string) (string, error) {
	domain := strings.TrimPrefix(strings.ToLower(text), "*.")
	if !domainPattern.MatchString(domain) {
		return "", fmt.Errorf("%q is not a domain, such as sandboxes.example.com", text)
	}
	return domain, nil
}

func parseURL(text, _ string) (string, error) {
	u, err := url.Parse(strings.TrimSuffix(text, "/"))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || u.String() != u.Scheme+"://"+u.Host {
		return "", fmt.Errorf("%q is not a URL without a path, such as https://paddock.example.com", text)
	}
	return u.String(), nil
}
