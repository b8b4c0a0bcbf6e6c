package remote

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"os"

	"github.com/paddock-sandbox/paddock/api"
)

const keyHint = "Make one on the server with `paddock key create --operator`. Set PADDOCK_KEY to it, or store it with `paddock host add`."

// Roots reads a file of certificates.
func Roots(file string) (*x509.CertPool, error) {
	data, err := os.ReadFile(file)
	roots := x509.NewCertPool()
	if err == nil && !roots.AppendCertsFromPEM(data) {
		err = errors.New(file + " has none in PEM form")
	}
	if err != nil {
		return nil, api.Errorf(api.Invalid, "reading the certificates to trust: %w", err)
	}
	return roots, nil
}

func (l *Link) dialHTTPS(ctx context.Context) (_ io.ReadWriteCloser, err error) {
	if l.Key == "" {
		return nil, api.Errorf(api.Denied, "%s needs an operator's key", l.Address).WithHint(keyHint)
	}
	// A bare transport follows no redirect, and with a TLS configuration of its own speaks only HTTP/1.1.
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: connectTimeout}).DialContext,
		TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS12}, TLSHandshakeTimeout: connectTimeout, ResponseHeaderTimeout: 4 * connectTimeout,
	}
	defer transport.CloseIdleConnections()
	if l.CAFile != "" {
		if transport.TLSClientConfig.RootCAs, err = Roots(l.CAFile); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, l.Address.String()+Route, nil)
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {Protocol}, "Authorization": {"Bearer " + l.Key}}
	reply, err := transport.RoundTrip(request)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return nil, api.Errorf(api.Denied, "%s is not trusted: %w", l.Address, err).WithHint("For a CA of your own, use `paddock host add NAME %s --ca FILE`.", l.Address)
	} else if err != nil {
		return nil, api.Errorf(api.Unavailable, "cannot reach %s: %w", l.Address, err).WithHint("Check that `paddock serve` is running there.")
	}
	if conn, ok := reply.Body.(io.ReadWriteCloser); ok && reply.StatusCode == http.StatusSwitchingProtocols {
		return conn, nil
	}
	defer reply.Body.Close()
	var said struct{ Message string }
	_ = json.NewDecoder(io.LimitReader(reply.Body, 4096)).Decode(&said) // a proxy's answer may be anything
	failure := api.Errorf(api.Unavailable, "%s answered: %s", l.Address, cmp.Or(said.Message, reply.Status))
	if reply.StatusCode == http.StatusUnauthorized || reply.StatusCode == http.StatusForbidden {
		failure.Kind = api.Denied
		return nil, failure.WithHint(keyHint)
	}
	return nil, failure.WithHint("Check that it is a Paddock server, and that any proxy in front passes on an Upgrade.")
}
