//go:build linux

// Package trust is the certificate authority with which the gateway stands in
// for inspected hosts, and the files that make a guest trust it.
package trust

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/durable"
)

const (
	// caFile holds the certificate and its key. Its name holds the format's version.
	caFile    = "ca.v1.pem"
	caYears   = 30
	leafLife  = 7 * 24 * time.Hour
	maxLeaves = 1024
	// backdate allows for a guest whose clock is behind.
	backdate = 24 * time.Hour
)

// Authority is the CA of one installation. It reads and makes nothing until it is first used.
type Authority struct {
	dir       string
	hostRoots func() hostRoots

	mu     sync.Mutex
	root   *tls.Certificate
	leaves map[string]*tls.Certificate

	building sync.Mutex // held while a layer is written
}

// New returns the authority that lives in dir, which no guest may see.
func New(dir string, getenv func(string) string) *Authority {
	return &Authority{dir: dir, hostRoots: sync.OnceValue(func() hostRoots { return readHostRoots(getenv) })}
}

// Certificate returns one for a name or an address.
func (a *Authority) Certificate(host string) (*tls.Certificate, error) {
	root, err := a.loadRoot()
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	leaf := a.leaves[host]
	a.mu.Unlock()
	if leaf != nil && time.Until(leaf.Leaf.NotAfter) > leafLife/2 {
		return leaf, nil
	}
	template := &x509.Certificate{
		Subject: pkix.Name{Organization: []string{"Paddock"}}, NotAfter: time.Now().Add(leafLife), BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if ip := net.ParseIP(host); ip != nil {
		template.IPAddresses = []net.IP{ip}
	} else {
		template.DNSNames = []string{host}
	}
	if leaf, err = issue(template, root); err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.leaves == nil || len(a.leaves) >= maxLeaves {
		a.leaves = map[string]*tls.Certificate{}
	}
	a.leaves[host] = leaf
	return leaf, nil
}

func (a *Authority) loadRoot() (*tls.Certificate, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.root != nil {
		return a.root, nil
	}
	path := filepath.Join(a.dir, caFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		data, err = createRoot(path)
	}
	if err != nil {
		return nil, err
	}
	root, err := tls.X509KeyPair(data, data)
	if err != nil {
		return nil, api.Errorf(api.Unavailable, "Paddock's CA is damaged: %w", err).
			WithHint("Remove %s to have a new one made. Sandboxes that exist now will not trust it.", path)
	}
	a.root = &root
	return a.root, nil
}

func createRoot(path string) ([]byte, error) {
	root, err := issue(&x509.Certificate{
		Subject:  pkix.Name{Organization: []string{"Paddock"}, CommonName: "Paddock sandbox CA " + rand.Text()[:8]},
		NotAfter: time.Now().AddDate(caYears, 0, 0), KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}, nil)
	if err != nil {
		return nil, err
	}
	key, err := x509.MarshalPKCS8PrivateKey(root.PrivateKey)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	data := append(roots{root.Leaf.Raw}.pem(), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	return data, durable.WriteFile(path, data)
}

// issue makes a key and its certificate. With no parent, it signs itself.
func issue(template *x509.Certificate, parent *tls.Certificate) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	if parent == nil {
		parent = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore = time.Now().Add(-backdate)
	der, err := x509.CreateCertificate(rand.Reader, template, parent.Leaf, key.Public(), parent.PrivateKey)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}, err
}
