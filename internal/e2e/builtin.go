//go:build linux

package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/image/recipe"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// UseBuiltIn is UseBase, and also gives the Env the packages of a built-in image that adds to base.
// They are installed once for each recipe. What is left to the image's first use needs no network.
func (e *Env) UseBuiltIn(name string) {
	e.t.Helper()
	e.UseBase()
	e.borrowImages(packageImages(e.t, name))
}

// packageImages returns a store that has base and the image's cached step, less the files of base.
func packageImages(t testing.TB, name string) string {
	t.Helper()
	base, maker := baseImages(t), NewOrdinary(t)
	sum := sha256.Sum256(fmt.Append(nil, maker.ReadFile(base+"/oci/index.json"), recipe.Find(name).Command(false)))
	dir := fmt.Sprintf("%s/paddock-test-%s-%d-%x", os.TempDir(), name, os.Geteuid(), sum[:6])
	lock, err := os.OpenFile(dir+".lock", os.O_CREATE|os.O_RDWR, 0o600)
	maker.must(err)
	defer lock.Close()
	maker.must(unix.Flock(int(lock.Fd()), unix.LOCK_EX))
	if maker.Exists(dir) {
		return dir
	}
	maker.UseBase()
	maker.Environ = append(maker.Environ, "PADDOCK_BASE_FROM=apt")
	pull := maker.Command("image", "pull", name)
	pull.Timeout = 8 * patience
	pull.Run().WantStatus(0)
	maker.Must("image", "rm", name)
	maker.Must("daemon", "stop")
	maker.returnBase()
	images := filepath.Join(maker.PaddockHome, "images")
	for _, part := range maker.borrowed {
		maker.must(layer.RemoveAll(images + part))
	}
	maker.must(os.Rename(images, dir))
	return dir
}
