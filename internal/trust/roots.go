//go:build linux

package trust

import (
	"crypto/sha1" //nolint:gosec // the format's checksum
	"crypto/sha256"
	"crypto/x509"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// bundlePaths are where systems keep their roots. The first is the most widely read.
var bundlePaths = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/pki/tls/cert.pem",
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
}

// anchorDirs are where an administrator adds roots, and from where a system's tools rebuild the bundle.
var anchorDirs = []string{"/usr/local/share/ca-certificates", "/etc/pki/ca-trust/source/anchors", "/etc/pki/trust/anchors", "/etc/ca-certificates/trust-source/anchors"}

// roots are certificates in DER. Only certificates are ever copied, so a key kept beside one stays where it is.
type roots [][]byte

func rootsInPEM(data []byte) (found roots) {
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			found = append(found, block.Bytes)
		}
	}
	return found
}

// rootsInKeyStore finds the certificates in a Java trust store. Both of its
// formats, JKS and PKCS #12 with no password, hold them as they are.
func rootsInKeyStore(data []byte) (found roots) {
	const sequence = 0x3082 // with a length of two bytes
	for i := 0; i+6 <= len(data); i++ {
		end := i + 4 + int(binary.BigEndian.Uint16(data[i+2:]))
		if binary.BigEndian.Uint16(data[i:]) != sequence || data[i+4] != 0x30 || end > len(data) {
			continue
		}
		if _, err := x509.ParseCertificate(data[i:end]); err == nil {
			found, i = append(found, data[i:end]), end-1
		}
	}
	return found
}

// without returns each root that is not among others, once.
func (r roots) without(others roots) (kept roots) {
	seen := map[string]bool{}
	for _, der := range others {
		seen[string(der)] = true
	}
	for _, der := range r {
		if !seen[string(der)] {
			seen[string(der)], kept = true, append(kept, der)
		}
	}
	return kept
}

func union(all ...roots) roots { return slices.Concat(all...).without(nil) }

func (r roots) pem() (data []byte) {
	for _, der := range r {
		data = append(data, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return data
}

// keyStore writes a JKS file with the customary password, which every Java reads.
func (r roots) keyStore() []byte {
	const magic, version, trustedEntry = 0xfeedfeed, 2, 2
	order := binary.BigEndian
	text := func(data []byte, s string) []byte { return append(order.AppendUint16(data, uint16(len(s))), s...) }
	// Java rejects a whole store for one certificate that it cannot read.
	r = slices.DeleteFunc(slices.Clone(r), func(der []byte) bool { _, err := x509.ParseCertificate(der); return err != nil })
	data := order.AppendUint32(order.AppendUint32(order.AppendUint32(nil, magic), version), uint32(len(r)))
	for i, der := range r {
		data = text(order.AppendUint32(data, trustedEntry), fmt.Sprintf("root-%d", i))
		data = text(order.AppendUint64(data, 0), "X.509")
		data = append(order.AppendUint32(data, uint32(len(der))), der...)
	}
	const passwordAndSalt = "\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00tMighty Aphrodite"
	sum := sha1.Sum(append([]byte(passwordAndSalt), data...)) //nolint:gosec // as above
	return append(data, sum[:]...)
}

// hostRoots are those that this machine trusts.
type hostRoots struct {
	system roots
	// added are those that its administrator or its user chose, as for a company's proxy.
	added  roots
	digest [sha256.Size]byte // of both
}

func readHostRoots(getenv func(string) string) (host hostRoots) {
	for _, path := range bundlePaths {
		if host.system = rootsInFiles(path); len(host.system) > 0 {
			break
		}
	}
	named := rootsInFiles(getenv("SSL_CERT_FILE"))
	for _, dir := range filepath.SplitList(getenv("SSL_CERT_DIR")) {
		named = append(named, rootsInDir(dir)...)
	}
	var anchors roots
	for _, dir := range anchorDirs {
		anchors = append(anchors, rootsInDir(dir)...)
	}
	// An anchor counts once it has been taken into the bundle.
	host.added = union(named.without(host.system), anchors.without(anchors.without(host.system)))
	host.digest = sha256.Sum256(slices.Concat(slices.Concat(host.system, host.added)...))
	return host
}

func rootsInDir(dir string) roots {
	if dir == "" {
		return nil
	}
	files, _ := filepath.Glob(filepath.Join(dir, "*"))
	below, _ := filepath.Glob(filepath.Join(dir, "*", "*.crt"))
	return rootsInFiles(append(files, below...)...)
}

func rootsInFiles(paths ...string) (found roots) {
	for _, path := range paths {
		data, _ := os.ReadFile(path) // what cannot be read is not trusted
		found = append(found, rootsInPEM(data)...)
	}
	return found
}
