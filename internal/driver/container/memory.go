//go:build linux

package container

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/native"
)

const (
	// An older CRIU saves the state of the vDSO's getrandom, so copies would draw the same bytes.
	minMajor, minMinor = 4, 2

	getCriu = "Run the daemon as root, with `criu = \"PATH\"` in daemon.toml naming CRIU 4.2 or later. Or use --isolation gvisor."
)

// probeMemory declares the capability only after a guest has been saved and restored.
func (d *Driver) probeMemory(ctx context.Context, agent string, users native.Users) api.Capability {
	lacks := func(why string) api.Capability { return driver.Lacks(api.CanKeepMemory, why, getCriu) }
	switch {
	case os.Geteuid() != 0:
		return lacks("that takes CRIU, which takes root")
	case d.Criu == "":
		return lacks("that takes CRIU, and none is configured")
	}
	if err := checkVersion(ctx, d.Criu); err != nil {
		return lacks(err.Error())
	}
	if err := d.TryCriu(ctx, agent, users); err != nil {
		return lacks("a trial of CRIU failed: " + api.AsError(err).Message)
	}
	return driver.Has(api.CanKeepMemory)
}

func checkVersion(ctx context.Context, criu string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	out, err := exec.CommandContext(ctx, criu, "--version").Output()
	var major, minor int
	if err == nil {
		_, err = fmt.Sscanf(string(out), "Version: %d.%d", &major, &minor)
	}
	switch {
	case err != nil:
		return fmt.Errorf("%s does not tell its version: %w", criu, err)
	case major < minMajor || major == minMajor && minor < minMinor:
		return fmt.Errorf("CRIU %d.%d is too old", major, minor)
	}
	return nil
}
