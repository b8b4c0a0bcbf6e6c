//go:build linux

// Package e2e drives the built programs against a real daemon and real sandboxes.
//
//	func TestEcho(t *testing.T) {
//		EachUser(t, func(t *testing.T, e *Env) {
//			e.Run("run", "--", "echo", "hi").WantStatus(0).WantStdout("hi\n")
//		})
//	}
//
// The programs are built once a run, or taken from $PADDOCK_TEST_BIN.
package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// publicBin is set once the programs are in place.
var publicBin string

// Main is the TestMain of a package that uses this one.
func Main(m *testing.M) {
	// A shell starts a background job with SIGINT ignored. Catching it gives our commands the default again.
	if signal.Ignored(os.Interrupt) {
		signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	}
	status := m.Run()
	if publicBin != "" {
		os.RemoveAll(publicBin)
	}
	os.RemoveAll(spareBase)
	os.Exit(status)
}

// Binaries returns a folder, open to every user, that holds all of Paddock's programs.
func Binaries(t testing.TB) string {
	t.Helper()
	if err := installOnce(); err != nil {
		t.Fatal(err)
	}
	return publicBin
}

var installOnce = sync.OnceValue(func() (err error) {
	built := os.Getenv("PADDOCK_TEST_BIN")
	if built == "" {
		if built, err = build(); err != nil {
			return err
		}
	}
	// The repository may be in a home folder that other users cannot enter.
	if publicBin, err = publicTempDir("paddock-bin-"); err != nil {
		return err
	}
	if out, err := exec.Command("cp", "-R", built+"/.", publicBin).CombinedOutput(); err != nil {
		return fmt.Errorf("copying the programs: %w: %s", err, out)
	}
	return exec.Command("chmod", "-R", "a+rX", publicBin).Run()
})

// build compiles into a folder that lasts, so that Go links only what has changed.
func build() (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("finding the repository: %w", err)
	}
	repository := filepath.Dir(strings.TrimSpace(string(goMod)))
	dir := filepath.Join(repository, ".tools", "test-bin")
	cmd := exec.Command("sh", "-ec", `scripts/build-console.sh; go build -trimpath -buildvcs=false -o "$0/" ./cmd/...`, dir)
	cmd.Dir = repository
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the programs: %w\n%s", err, out)
	}
	return dir, nil
}

func publicTempDir(prefix string) (string, error) {
	dir, err := os.MkdirTemp("", prefix)
	if err != nil {
		return "", err
	}
	return dir, os.Chmod(dir, 0o755)
}
