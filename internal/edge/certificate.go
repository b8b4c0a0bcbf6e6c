package edge

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"github.com/paddock-sandbox/paddock/api"
)

// Certificate follows a pair of files, so that a renewal needs no restart.
type Certificate struct {
	chainPath, keyPath string

	mu     sync.Mutex
	stamp  string
	loaded *tls.Certificate
}

// LoadCertificate reads a chain and its key, both in PEM.
func LoadCertificate(chainPath, keyPath string) (*Certificate, error) {
	c := &Certificate{chainPath: chainPath, keyPath: keyPath}
	if err := c.refresh(); err != nil {
		return nil, api.Errorf(api.Invalid, "cannot use the certificate %s with the key %s: %w", chainPath, keyPath, err).
			WithHint("Give --tls-cert the chain and --tls-key its private key, both in PEM.")
	}
	return c, nil
}

// Covers reports whether the certificate is valid for a host, which may have a port.
func (c *Certificate) Covers(host string) bool {
	loaded, _ := c.get(nil)
	return loaded.Leaf.VerifyHostname(hostName(host)) == nil
}

func (c *Certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.refresh(); err != nil {
		slog.Warn("keeping the earlier certificate", "error", err)
	}
	return c.loaded, nil
}

func (c *Certificate) refresh() error {
	stamp := stampOf(c.chainPath) + "," + stampOf(c.keyPath)
	if stamp == c.stamp {
		return nil
	}
	c.stamp = stamp
	pair, err := tls.LoadX509KeyPair(c.chainPath, c.keyPath)
	if err == nil {
		c.loaded = &pair
	}
	return err
}

func stampOf(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano())
}
