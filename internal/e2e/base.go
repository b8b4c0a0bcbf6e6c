//go:build linux

package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

// UseBase gives the Env the real `base` image: Debian with bash, git, curl, Python and Node.
// Call it before the first command. The image is made from apt once for each recipe, and then copied.
func (e *Env) UseBase() {
	e.t.Helper()
	images := filepath.Join(e.PaddockHome, "images")
	if out, err := exec.CommandContext(e.t.Context(), "cp", "-a", baseImages(e.t), images).CombinedOutput(); err != nil {
		e.t.Fatalf("copying the base image: %v: %s", err, out)
	}
	if e.UID != os.Geteuid() {
		e.Own(images)
	}
}

// baseImages returns a store of images that holds `base` alone.
func baseImages(t testing.TB) string {
	t.Helper()
	maker := New(t)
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
