//go:build linux

package trust

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/durable"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

const (
	// layerVersion starts each layer's name. It changes when the same image would get other files.
	layerVersion = "v1"

	// These are in every guest: the CA alone, the CA with the roots that were added to the host, and all roots for Java.
	caPath       = "/.paddock/certs/ca.pem"
	addedPath    = "/.paddock/certs/added.pem"
	keyStorePath = "/.paddock/certs/cacerts"
)

// bundleVariables replace the roots that a program has of its own.
var bundleVariables = []string{
	"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CARGO_HTTP_CAINFO",
	"AWS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "HTTPLIB2_CA_CERTS", "NIX_SSL_CERT_FILE", "HEX_CACERTS_PATH",
}

// addingVariables add to them.
var addingVariables = []string{"NODE_EXTRA_CA_CERTS", "DENO_CERT"}

var keyStorePaths = []string{"/etc/ssl/certs/java/cacerts", "/etc/pki/java/cacerts", "/var/lib/ca-certificates/java-cacerts"}

// Environment returns the variables that point programs at the files in a Layer.
func Environment() (pairs []string) {
	for _, name := range bundleVariables {
		pairs = append(pairs, name+"="+bundlePaths[0])
	}
	for _, name := range addingVariables {
		pairs = append(pairs, name+"="+addedPath)
	}
	return pairs
}

// JavaVariable returns the pair that makes any JDK trust the CA, wherever it lies, and keeps
// the options that env has. Java then says so at each start, and the image's own JDKs need none.
func JavaVariable(env []string) string {
	const name = "JAVA_TOOL_OPTIONS"
	return strings.TrimSpace(name + "=-Djavax.net.ssl.trustStore=" + keyStorePath + " " + valueOf(env, name))
}

// Layer returns the folder to lay over an image, so that its programs trust the
// CA and the host's roots as well as their own. It never changes afterwards.
func (a *Authority) Layer(img image.Image) (string, error) {
	root, err := a.loadRoot()
	if err != nil {
		return "", err
	}
	ca, host, hash := roots{root.Leaf.Raw}, a.hostRoots(), sha256.New()
	hash.Write(root.Leaf.Raw)
	hash.Write(host.digest[:])
	if err := json.NewEncoder(hash).Encode(img); err != nil {
		return "", err
	}
	dir := filepath.Join(a.dir, "layers", fmt.Sprintf("%s-%x", layerVersion, hash.Sum(nil)[:16]))
	if err := a.ensureLayer(dir, img, ca, host); err != nil {
		return "", fmt.Errorf("adding Paddock's CA to the image: %w", err)
	}
	return dir, nil
}

func (a *Authority) ensureLayer(dir string, img image.Image, ca roots, host hostRoots) error {
	if _, err := os.Lstat(dir); err == nil {
		return nil
	}
	a.building.Lock()
	defer a.building.Unlock()
	if _, err := os.Lstat(dir); err == nil {
		return nil
	}
	v, err := openView(img)
	if err != nil {
		return err
	}
	defer v.layers.Close()
	draft := filepath.Join(filepath.Dir(dir), "draft")
	if err := errors.Join(os.RemoveAll(draft), os.MkdirAll(draft, 0o700), os.Chmod(draft, 0o755)); err != nil {
		return err
	}
	if err := v.write(draft, v.trustFiles(img.Env, ca, host)); err != nil {
		return err
	}
	return os.Rename(draft, dir)
}

// trustFiles returns what to write, by paths with no link in them.
func (v *view) trustFiles(env []string, ca roots, host hostRoots) map[string][]byte {
	files := map[string][]byte{}
	put := func(name string, content []byte) {
		if real := v.resolve(name); real != "" {
			if old, exists := v.at(real, false); !exists || old.IsRegular() {
				files[real] = content
			}
		}
	}
	added := union(ca, host.added, v.rootsNamed(env, addingVariables))
	all := union(added, v.rootsNamed(env, bundleVariables), host.system)
	bundles := []string{bundlePaths[0]}
	for _, name := range bundlePaths {
		if content, exists := v.read(name); exists {
			bundles, all = append(bundles, name), union(all, rootsInPEM(content))
		}
	}
	for _, name := range bundles {
		put(name, all.pem())
	}
	put(caPath, ca.pem())
	put(addedPath, added.pem())
	for i, dir := range anchorDirs {
		if _, exists := v.at(v.resolve(dir), false); exists || i == 0 {
			for j := range added {
				put(fmt.Sprintf("%s/paddock-%d.crt", dir, j), added[j:j+1].pem())
			}
		}
	}
	stores := []string{keyStorePath}
	for _, name := range slices.Concat(keyStorePaths, v.jdkStores(env)) {
		if content, exists := v.read(name); exists {
			stores, all = append(stores, name), union(all, rootsInKeyStore(content))
		}
	}
	store := all.keyStore()
	for _, name := range stores {
		put(name, store)
	}
	return files
}

func (v *view) rootsNamed(env, variables []string) (found roots) {
	for _, name := range variables {
		content, _ := v.read(valueOf(env, name))
		found = append(found, rootsInPEM(content)...)
	}
	return found
}

// jdkStores are where the JDKs that the image names would have their roots.
func (v *view) jdkStores(env []string) (stores []string) {
	for _, bin := range append(filepath.SplitList(valueOf(env, "PATH")), valueOf(env, "JAVA_HOME")+"/bin") {
		java := v.resolve(bin + "/java")
		if _, exists := v.at(java, false); exists {
			stores = append(stores, path.Join(java, "../../lib/security/cacerts"), path.Join(java, "../../jre/lib/security/cacerts"))
		}
	}
	return stores
}

func valueOf(env []string, name string) string {
	for _, pair := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

// write makes a layer of files. It and the folders above them keep the owners and modes that the image gives them.
func (v *view) write(dir string, files map[string][]byte) error {
	var written []string
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := v.makeDirs(dir, path.Dir(name)); err != nil {
			return err
		}
		if err := os.WriteFile(dir+name, files[name], 0o600); err != nil {
			return err
		}
		if err := v.copyAttr(dir, name, unix.S_IFREG|0o644); err != nil {
			return err
		}
		written = append(written, dir+name)
	}
	// A layer is trusted by its name, so it must not come back from a power cut with empty files.
	return durable.Flush(written...)
}

func (v *view) makeDirs(dir, name string) error {
	if _, err := os.Lstat(dir + name); err == nil {
		return nil
	}
	if err := v.makeDirs(dir, path.Dir(name)); err != nil {
		return err
	}
	if err := os.Mkdir(dir+name, 0o700); err != nil {
		return err
	}
	return v.copyAttr(dir, name, unix.S_IFDIR|0o755)
}

func (v *view) copyAttr(dir, name string, usualMode uint32) error {
	old, exists := v.at(name, false)
	if !exists {
		old = file{}
	}
	opened, err := os.Open(dir + name)
	if err != nil {
		return err
	}
	return errors.Join(layer.SetAttr(int(opened.Fd()), cmp.Or(old.Attr, layer.Attr{Mode: usualMode}), 0), opened.Close())
}
