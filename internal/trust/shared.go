//go:build linux

package trust

import (
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/durable"
)

// Export returns the certificate and key of the CA in dir, which it makes if need be.
func Export(dir string) ([]byte, error) {
	if _, err := New(dir, os.Getenv).loadRoot(); err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(dir, caFile))
}

// Import makes what Export gave the CA in dir, so that a guest from there trusts this host too.
// Call it before that CA is used.
func Import(dir string, ca []byte) error { return durable.WriteFile(filepath.Join(dir, caFile), ca) }
