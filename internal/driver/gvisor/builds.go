//go:build linux

package gvisor

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/diskserver/serverconfig"
)

// build is the three programs of a guest. Saved memory holds the agent's code
// and the kernel's structures, so only the same build can restore it.
type build struct{ id, kernel, server, agent string }

func (b build) programs() []string { return []string{b.kernel, b.server, b.agent} }

func keptBuild(builds, id string) build {
	dir := filepath.Join(builds, id)
	return build{id, filepath.Join(dir, "paddock-gvisor"), filepath.Join(dir, "paddock-disk"), filepath.Join(dir, "paddock-guest")}
}

// identify names a build by its content. It reads only the start of each program,
// where Go's linker puts a hash of all of it.
func identify(programs []string) (string, error) {
	const headSize = 8192
	hash := sha256.New()
	for _, path := range programs {
		file, err := os.Open(path)
		if err != nil {
			return "", err
		}
		_, err = io.CopyN(hash, file, headSize)
		if err = errors.Join(err, file.Close()); err != nil {
			return "", fmt.Errorf("reading %s: %w", path, err)
		}
	}
	return hex.EncodeToString(hash.Sum(nil)[:12]), nil
}

// buildFor returns the installed programs, or the kept ones that a save needs.
func (d Driver) buildFor(spec driver.Spec) (installed build, err error) {
	installed = build{kernel: d.Kernel, server: d.FileServer, agent: spec.Agent}
	if installed.id, err = identify(installed.programs()); err != nil || spec.Memory == "" {
		return installed, err
	}
	needed, err := d.buildForSave(spec, installed)
	if err != nil && spec.Verified != nil {
		err = cmp.Or(spec.Verified(), err) // damage must not pass for a change of host
	}
	return needed, err
}

func (d Driver) buildForSave(spec driver.Spec, installed build) (build, error) {
	needs, err := readNeeds(spec.Memory)
	if err != nil {
		return build{}, err
	}
	if err := needs.check(spec.Image); err != nil || needs.Build == installed.id {
		return installed, err
	}
	kept := keptBuild(d.Builds, filepath.Base(needs.Build))
	if id, err := identify(kept.programs()); err != nil || id != needs.Build {
		return build{}, fmt.Errorf("%w: the build of Paddock that saved it is not here", driver.ErrIncompatible)
	}
	return kept, nil
}

var keeping sync.Mutex

// partialBuild is the folder of a build that is being kept or removed.
const partialBuild = ".partial"

// keepBuild copies the programs from the running processes, since an upgrade may
// have replaced the installed ones.
func (g *guest) keepBuild() error {
	return keep(g.builds, build{
		id: g.Build, kernel: fmt.Sprintf("/proc/%d/exe", g.Kernel.PID), server: fmt.Sprintf("/proc/%d/exe", g.Server.PID),
		agent: fmt.Sprintf("/proc/%d/root%s%s", g.Server.PID, serverconfig.HostTree, driver.AgentPath),
	})
}

func keep(builds string, from build) error {
	keeping.Lock()
	defer keeping.Unlock()
	if _, err := os.Stat(filepath.Join(builds, from.id)); err == nil {
		return nil
	}
	scratch := filepath.Join(builds, partialBuild)
	if err := errors.Join(os.RemoveAll(scratch), os.MkdirAll(scratch, 0o700)); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	for i, to := range keptBuild(builds, partialBuild).programs() {
		if err := copyProgram(from.programs()[i], to); err != nil {
			return fmt.Errorf("keeping the programs that the save needs: %w", err)
		}
	}
	return os.Rename(scratch, filepath.Join(builds, from.id))
}

func copyProgram(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Sync(), target.Close())
}
