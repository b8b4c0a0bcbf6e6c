//go:build linux

package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// spareBase keeps the base image's layers and blobs between tests. They never change,
// and are most of a gigabyte, so each Env hands its copy on to the next.
var spareBase = filepath.Join(os.TempDir(), fmt.Sprint("paddock-spare-base-", os.Getpid()))

// UseBase gives the Env the real `base` image: Debian with bash, git, curl, Python and Node.
// Call it before the first command. The image is made from apt once for each recipe.
func (e *Env) UseBase() {
	e.t.Helper()
	e.borrowImages(baseImages(e.t))
}

// borrowImages lays a store of images over the Env's.
func (e *Env) borrowImages(source string) {
	e.t.Helper()
	images := filepath.Join(e.PaddockHome, "images")
	parts, err := filepath.Glob(source + "/oci/*/*")
	e.must(err)
	for _, part := range append(parts, source+"/oci/index.json") {
		name := strings.TrimPrefix(part, source)
		e.must(os.MkdirAll(filepath.Dir(images+name), 0o700))
		if e.Exists(images+name) && name != "/oci/index.json" {
			continue
		}
		if strings.HasPrefix(name, "/oci/layers/") || strings.HasPrefix(name, "/oci/blobs/") {
			e.borrowed = append(e.borrowed, name)
		}
		if os.Rename(spareBase+name, images+name) == nil {
			continue
		}
		if out, err := exec.CommandContext(e.t.Context(), "cp", "-a", part, images+name).CombinedOutput(); err != nil {
			e.t.Fatalf("copying the base image: %v: %s", err, out)
		}
	}
	e.Own(images)
}

// returnBase leaves what it cannot move. The next Env then copies that part.
func (e *Env) returnBase() {
	for _, name := range e.borrowed {
		_ = os.MkdirAll(filepath.Dir(spareBase+name), 0o700)
		_ = os.Rename(filepath.Join(e.PaddockHome, "images", name), spareBase+name)
	}
}

// baseImages returns a store of images that holds `base` alone.
func baseImages(t testing.TB) string {
	t.Helper()
	maker := NewOrdinary(t)
	recipe, err := os.ReadFile("../image/recipe/recipes/base.toml")
	maker.must(err)
	sum := sha256.Sum256(recipe)
	dir := fmt.Sprintf("%s/paddock-test-base-%d-%x", os.TempDir(), os.Geteuid(), sum[:6])
	lock, err := os.OpenFile(dir+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	maker.must(err)
	defer lock.Close()
	maker.must(unix.Flock(int(lock.Fd()), unix.LOCK_EX))
	if !maker.Exists(dir) {
		maker.Environ = append(maker.Environ, "PADDOCK_BASE_FROM=apt")
		pull := maker.Command("image", "pull", "base")
		pull.Timeout = 8 * patience
		pull.Run().WantStatus(0)
		maker.Must("daemon", "stop")
		maker.must(os.Rename(filepath.Join(maker.PaddockHome, "images"), dir))
	}
	return dir
}
