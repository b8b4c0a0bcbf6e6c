package edge

import (
	"net"
	"net/url"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
)

// Locate says how clients reach a server with these settings that listens on address.
func Locate(settings config.Settings, address string) api.ServerStatus {
	host, port, _ := net.SplitHostPort(address)
	domain := settings.Get(config.Domain)
	base := &url.URL{Scheme: "http"}
	if ip := net.ParseIP(host); host == "" || ip.IsUnspecified() {
		host = "127.0.0.1"
	}
	if settings.Has(config.TLSCert) {
		// A name that the certificate for *.DOMAIN covers.
		base.Scheme, host = "https", "api."+hostName(domain)
		if hostName(domain) == "localhost" {
			host = "localhost"
		}
	}
	base.Host = strings.TrimSuffix(net.JoinHostPort(host, port), map[string]string{"http": ":80", "https": ":443"}[base.Scheme])
	if given, err := url.Parse(settings.Get(config.URL)); err == nil && given.Host != "" {
		base = given
	}
	if !strings.Contains(domain, ":") && base.Port() != "" {
		domain += ":" + base.Port()
	}
	return api.ServerStatus{URL: base.String(), Domain: domain}
}
