//go:build linux

package daemon

import (
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/config"
)

// structureLog keeps the writer that package log has, which hides secrets.
func structureLog(settings config.Settings) {
	var level slog.Level
	_ = level.UnmarshalText([]byte(settings.Get(config.LogLevel))) // the key allows only what it takes
	options := &slog.HandlerOptions{Level: level}
	var handler slog.Handler = slog.NewTextHandler(log.Writer(), options)
	if settings.Get(config.LogFormat) == "json" {
		handler = slog.NewJSONHandler(log.Writer(), options)
	}
	slog.SetDefault(slog.New(handler))
}

// announce says that the server is up, and how it differs from what a user of E2B expects.
func (f *front) announce(settings config.Settings, hasBase bool) {
	if settings.Get(config.LogFormat) == "json" {
		slog.Info("Paddock is serving", "url", f.status.URL, "domain", f.status.Domain, "egress", describeEgress(settings))
	} else {
		scheme, _, _ := strings.Cut(f.status.URL, ":")
		text := fmt.Sprintf("Paddock is serving on %s\n", f.status.URL) +
			"  SDKs     eval \"$(paddock env)\"\n" +
			fmt.Sprintf("  MCP      %s/mcp\n", f.status.URL) +
			fmt.Sprintf("  Ports    %s://PORT-ID.%s\n", scheme, f.status.Domain) +
			fmt.Sprintf("  Egress   %s\n", describeEgress(settings))
		if !hasBase && !settings.Has(config.Prepare) {
			text += "  Images   base takes some minutes to make; the first `paddock env` does it\n"
		}
		if f.metrics != nil {
			text += fmt.Sprintf("  Metrics  http://%s/metrics\n", f.metrics.Addr())
		}
		fmt.Fprintln(os.Stderr, text+"Sandboxes go on when it stops.")
	}
	for _, warning := range f.warnings(settings) {
		slog.Warn(warning)
	}
}

func describeEgress(settings config.Settings) string {
	text := "closed unless a request asks for it, unlike at E2B; --default-egress public opens it"
	switch {
	case settings.Get(config.MaxEgress) == config.EgressClosed:
		return "closed, whatever a request asks for, unlike at E2B"
	case settings.Get(config.DefaultEgress) == config.EgressPublic:
		text = "public addresses are open unless a request closes them, as at E2B"
	}
	if denied := settings.All(config.DenyEgress); len(denied) > 0 {
		text += "; always denied: " + strings.Join(denied, ", ")
	}
	return text
}

func (f *front) warnings(settings config.Settings) (all []string) {
	address, _ := f.public.Addr().(*net.TCPAddr)
	if exposed := !address.IP.IsLoopback(); exposed && !strings.HasPrefix(f.status.URL, "https:") {
		all = append(all, "other machines can connect, and keys travel unencrypted; give --tls-cert and --tls-key")
	}
	if !address.IP.IsLoopback() && !settings.Has(config.Domain) {
		all = append(all, "the URLs of ports work on this machine only; give --domain for others")
	}
	if base, err := url.Parse(f.status.URL); err == nil && f.certificate != nil {
		if !f.certificate.Covers(base.Hostname()) {
			all = append(all, "the certificate does not cover "+base.Hostname()+"; give --url with a name that it does")
		}
		if !f.certificate.Covers("80-id." + f.status.Domain) {
			all = append(all, "the certificate does not cover the URLs of ports; it needs a wildcard for the --domain")
		}
	}
	return all
}
