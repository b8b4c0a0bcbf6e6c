package cluster

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"errors"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
)

const (
	leastSecretBytes = 32
	sealedFormat     = 1
)

// A certificate is made at each start and lives in memory, so its dates protect nothing. The secret does.
var validFrom, validUntil = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(2120, 1, 1, 0, 0, 0, 0, time.UTC)

// Secret is what makes a process a member. Each of the cluster's keys is derived from it. While it
// is being changed there are several: the first signs and seals, and all are believed.
type Secret struct{ roots []root }

type root []byte

// ReadSecret reads a file with one secret on each line.
func ReadSecret(path string) (s Secret, _ error) {
	const hint = "Make one with `head -c 32 /dev/urandom | base64 >FILE`, and give the same to every member."
	text, err := config.ReadKeyFile(path)
	if err != nil {
		return Secret{}, api.Errorf(api.Invalid, "reading the cluster's secret: %w", err).WithHint(hint)
	}
	for _, line := range strings.Split(text, "\n") {
		if line = strings.TrimSpace(line); len(line) >= leastSecretBytes {
			s.roots = append(s.roots, root(line))
		} else if line != "" || len(s.roots) == 0 {
			return Secret{}, api.Errorf(api.Invalid, "the cluster's secret in %s has fewer than %d bytes on a line", path, leastSecretBytes).WithHint(hint)
		}
	}
	return s, nil
}

// derive returns the key for one purpose.
func (r root) derive(purpose string) []byte {
	key, _ := hkdf.Key(sha256.New, r, nil, "paddock cluster 1 "+purpose, 32) // only a length can be wrong
	return key
}

// TLS returns a member's configuration, for both ends of a connection. A server
// takes strangers too, for health checks: ask IsMember about each request.
func (s Secret) TLS(memberID string) (_ *tls.Config, err error) {
	var signer ed25519.PrivateKey
	var authority *x509.Certificate
	roots := x509.NewCertPool()
	for _, r := range slices.Backward(s.roots) {
		signer = ed25519.NewKeyFromSeed(r.derive("authority"))
		authority = &x509.Certificate{
			Subject: pkix.Name{CommonName: "Paddock cluster"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		}
		if authority, err = sign(authority, authority, signer, signer); err != nil {
			return nil, err
		}
		roots.AddCert(authority)
	}
	_, key, _ := ed25519.GenerateKey(nil) // the system's source cannot fail
	own, err := sign(&x509.Certificate{
		DNSNames: []string{ServerName(memberID)}, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, authority, key, signer)
	if err != nil {
		return nil, err
	}
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{own.Raw}, PrivateKey: key, Leaf: own}},
		RootCAs:      roots, ClientCAs: roots, ClientAuth: tls.VerifyClientCertIfGiven,
		MinVersion: tls.VersionTLS13, NextProtos: []string{"http/1.1"},
	}, nil
}

func sign(template, parent *x509.Certificate, key, signer ed25519.PrivateKey) (*x509.Certificate, error) {
	template.SerialNumber, template.NotBefore, template.NotAfter = big.NewInt(1), validFrom, validUntil
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return nil, err
	}
	return x509.ParseCertificate(der)
}

// ServerName is what a member's certificate says, so that an address that has gone to another is noticed.
func ServerName(memberID string) string { return memberID + ".member.invalid" }

// IsMember reports whether a connection's client has shown a member's certificate.
func IsMember(connection *tls.ConnectionState) bool {
	return connection != nil && len(connection.VerifiedChains) > 0
}

func (r root) cipher() cipher.AEAD {
	block, _ := aes.NewCipher(r.derive("values")) // only a length can be wrong
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

// seal binds a value to its name, so that the database can neither read values nor swap them. Nil stays nil.
func (s Secret) seal(name string, value []byte) []byte {
	if value == nil {
		return nil
	}
	return s.roots[0].cipher().Seal([]byte{sealedFormat}, nil, value, []byte(name))
}

var errOtherSecret = errors.New("it was written with another secret, or by a newer Paddock")

func (s Secret) open(name string, sealed []byte) ([]byte, error) {
	if len(sealed) == 0 {
		return nil, nil
	}
	for _, r := range s.roots {
		if value, err := r.cipher().Open(nil, nil, sealed[1:], []byte(name)); err == nil && sealed[0] == sealedFormat {
			return value, nil
		}
	}
	return nil, api.Errorf(api.Denied, "the cluster's database cannot be read: %w", errOtherSecret).
		WithHint("Give this member the same cluster-secret as the others. If that is being changed, keep the old one on a second line.")
}

// renewed seals with the first secret what was sealed with another.
func (s Secret) renewed(name string, sealed []byte) (next []byte, stale bool, _ error) {
	if _, err := (Secret{s.roots[:1]}).open(name, sealed); err == nil {
		return sealed, false, nil
	}
	value, err := s.open(name, sealed)
	return s.seal(name, value), err == nil, err
}

func sandboxLabel(id string) string { return "sandbox/" + id }

// Pack seals a value for a column of a sandbox's row. Those hold its tokens and its variables.
func (s Secret) Pack(id string, value any) (json.RawMessage, error) {
	plain, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return json.Marshal(s.seal(sandboxLabel(id), plain))
}

// Unpack undoes Pack.
func (s Secret) Unpack(id string, packed json.RawMessage, into any) error {
	var sealed []byte
	if err := json.Unmarshal(packed, &sealed); err != nil {
		return err
	}
	plain, err := s.open(sandboxLabel(id), sealed)
	if err != nil {
		return err
	}
	return json.Unmarshal(plain, into)
}
