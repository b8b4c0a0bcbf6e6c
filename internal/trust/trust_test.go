//go:build linux

package trust

import (
	"bytes"
	"crypto/x509"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/lab"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tree makes files, and links where the content begins with "->".
func tree(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		must(t, os.MkdirAll(filepath.Dir(dir+name), 0o755))
		if target, isLink := strings.CutPrefix(content, "->"); isLink {
			must(t, os.Symlink(target, dir+name))
		} else {
			must(t, os.WriteFile(dir+name, []byte(content), 0o644))
		}
	}
	return dir
}

func holds(all roots, pem []byte) bool { return len(rootsInPEM(pem).without(all)) == 0 }

func TestLayerKeepsTheImagesRootsAndHoldsNoKey(t *testing.T) {
	own, inJava, company, outside := lab.NewCA(t), lab.NewCA(t), lab.NewCA(t), lab.NewCA(t)
	host := tree(t, map[string]string{
		"/company.pem": string(company.PEM) + "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n",
		"/outside.pem": string(outside.PEM),
	})
	jdk := tree(t, map[string]string{"/bin/java": "", "/lib/security/cacerts": string(rootsInPEM(inJava.PEM).keyStore())})
	img := image.Image{
		Layers: []string{tree(t, map[string]string{
			"/etc/ssl/certs": "->../pki/tls/certs", "/etc/pki/tls/certs/ca-bundle.crt": "->/etc/pki/bundle", "/etc/pki/bundle": string(own.PEM),
			"/etc/ssl/cert.pem": "->" + host + "/outside.pem", "/etc/ssl/ca-bundle.pem": "->ca-bundle.pem",
		})},
		Binds: []image.Bind{{Source: jdk, Target: "/opt/jdk", UserOwned: true}}, Env: []string{"PATH=/opt/jdk/bin"},
	}
	dir := t.TempDir()
	getenv := func(name string) string { return map[string]string{"SSL_CERT_FILE": host + "/company.pem"}[name] }
	top, err := New(dir, getenv).Layer(img)
	must(t, err)

	img.Layers = slices.Insert(img.Layers, 0, top)
	v, err := openView(img)
	must(t, err)
	defer v.layers.Close()
	ca, _ := v.read(caPath)
	for _, name := range []string{valueOf(Environment(), "SSL_CERT_FILE"), "/etc/ssl/certs/ca-bundle.crt", "/opt/jdk/lib/security/cacerts"} {
		content, _ := v.read(name)
		all := union(rootsInPEM(content), rootsInKeyStore(content))
		if len(ca) == 0 || !holds(all, ca) || !holds(all, own.PEM) || !holds(all, company.PEM) || holds(all, outside.PEM) {
			t.Errorf("%s has the wrong roots", name)
		}
	}
	if store, _ := v.read(keyStorePath); !holds(rootsInKeyStore(store), inJava.PEM) {
		t.Error("the JDK's own root was lost")
	}
	must(t, filepath.WalkDir(top, func(name string, _ fs.DirEntry, err error) error {
		if content, _ := os.ReadFile(name); bytes.Contains(content, []byte("PRIVATE")) {
			t.Errorf("%s holds a key", name)
		}
		return err
	}))

	restarted := New(dir, getenv)
	leaf, err := restarted.Certificate("a.test")
	must(t, err)
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(ca)
	_, err = leaf.Leaf.Verify(x509.VerifyOptions{Roots: pool, DNSName: "a.test"})
	must(t, err)
	img.Layers = img.Layers[1:]
	if again, _ := restarted.Layer(img); again != top {
		t.Errorf("the same image got %s and then %s", top, again)
	}
}
