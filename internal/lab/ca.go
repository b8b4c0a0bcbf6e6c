//go:build linux

package lab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// CA is a certificate authority that lasts for one test.
type CA struct {
	PEM  []byte
	Pool *x509.CertPool

	t    T
	root tls.Certificate
}

// NewCA makes a CA that nothing trusts yet.
func NewCA(t T) *CA {
	t.Helper()
	ca := &CA{t: t, Pool: x509.NewCertPool()}
	ca.root = ca.sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "Lab CA " + rand.Text()[:8]},
		IsCA:    true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	})
	ca.PEM = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.root.Leaf.Raw})
	ca.Pool.AddCert(ca.root.Leaf)
	return ca
}

// Issue makes a server's certificate for names and addresses.
func (ca *CA) Issue(hosts ...string) tls.Certificate {
	ca.t.Helper()
	template := &x509.Certificate{
		Subject:  pkix.Name{CommonName: "Lab server"},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return ca.sign(template)
}

// sign makes a key and its certificate. The first is the root, and signs itself.
func (ca *CA) sign(template *x509.Certificate) tls.Certificate {
	ca.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		ca.t.Fatal(err)
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	parent, parentKey := ca.root.Leaf, ca.root.PrivateKey
	if parent == nil {
		parent, parentKey = template, key
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey)
	if err != nil {
		ca.t.Fatal(err)
	}
	leaf, err := x509.ParseCertificate(der)
	if err != nil {
		ca.t.Fatal(err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}
