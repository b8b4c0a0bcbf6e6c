//go:build linux

package gvisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"gvisor.dev/gvisor/pkg/cpuid"
	"gvisor.dev/gvisor/pkg/sentry/control/controlapi"
	"gvisor.dev/gvisor/pkg/state/statefile"
	"gvisor.dev/gvisor/pkg/urpc"
	"gvisor.dev/gvisor/runsc/boot/sentryapi"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/diskserver/serverconfig"
	"github.com/paddock-sandbox/paddock/internal/driver/launch"
	"github.com/paddock-sandbox/paddock/internal/image"
)

// memoryFiles are the kernel's part of a save, in the order in which it takes them.
var memoryFiles = []string{"kernel.img", "pages-index.img", "pages.img"}

const (
	needsFile    = "needs.json"
	needsVersion = 1
)

// needs is what a host must have to restore a save. Version also stands for the
// way in which the driver starts and calls the build.
type needs struct {
	Version     int      `json:"version"`
	Build       string   `json:"build"`
	CPUFeatures []string `json:"cpu_features"`
	// HostFiles are the image's files that processes had open or mapped.
	HostFiles []launch.HostFile `json:"host_files"`
}

var cpuFeatures = sync.OnceValue(func() []string {
	cpuid.Initialize()
	return cpuid.HostFeatureSet().FeatureNames()
})

func readNeeds(memory string) (n needs, err error) {
	data, err := os.ReadFile(filepath.Join(memory, needsFile))
	if err == nil {
		err = json.Unmarshal(data, &n)
	}
	return n, err
}

// BuildOf names the folder, in Driver.Builds, that the save in memory needs.
func BuildOf(memory string) (string, error) {
	n, err := readNeeds(memory)
	return n.Build, err
}

func (n needs) check(img image.Image) error {
	if n.Version != needsVersion {
		return api.Errorf(api.Unsupported, "it was saved by a newer Paddock (format %d)", n.Version).WithHint("Upgrade Paddock.")
	}
	for _, feature := range n.CPUFeatures {
		if !slices.Contains(cpuFeatures(), feature) {
			return fmt.Errorf("%w: this processor lacks %s", driver.ErrIncompatible, feature)
		}
	}
	return launch.CheckHostFiles(n.HostFiles, img)
}

func (g *guest) Save(ctx context.Context, dir string) error {
	if err := g.keepBuild(); err != nil {
		return err
	}
	files, err := openMemoryFiles(dir, os.O_RDWR|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	defer launch.CloseFiles(files...)
	// Without Resume, even a failed save would end the guest.
	options := controlapi.SaveOpts{
		Metadata: statefile.CompressionLevelNone.ToMetadata(), FilePayload: urpc.FilePayload{Files: files},
		HavePagesFile: true, Resume: true,
	}
	err = withKernel(ctx, g.RunDir, func(kernel *urpc.Client) error { return kernel.Call(sentryapi.ContMgrCheckpoint, &options, nil) })
	if err != nil {
		return err
	}
	n := needs{Version: needsVersion, Build: g.Build, CPUFeatures: cpuFeatures()}
	// A save has just closed the descriptors that were only cached.
	if n.HostFiles, err = launch.HostFilesInUse(g.Kernel.PID); err != nil {
		return err
	}
	data, err := json.Marshal(n)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, needsFile), data, 0o600)
}

func openMemoryFiles(dir string, flags int) (files []*os.File, err error) {
	for _, name := range memoryFiles {
		file, err := os.OpenFile(filepath.Join(dir, name), flags, 0o600)
		if err != nil {
			launch.CloseFiles(files...)
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

// restore returns once the guest runs. Its pages go on loading, those that it touches first.
func restore(kernel *urpc.Client, spec driver.Spec) error {
	if spec.Verified != nil {
		if err := spec.Verified(); err != nil {
			return err
		}
	}
	files, err := openMemoryFiles(spec.Memory, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer launch.CloseFiles(files...)
	options := sentryapi.RestoreOpts{FilePayload: urpc.FilePayload{Files: files}, HavePagesFile: true, Background: true}
	return kernel.Call(sentryapi.ContMgrRestore, &options, &sentryapi.RestoreReply{})
}

func (g *guest) Pin(ctx context.Context, name string) error {
	if g.phase != frozen {
		return errors.New("only a frozen guest's layer can be pinned")
	}
	_, err := launch.AskServer(ctx, g.RunDir, serverconfig.Pin+name, 0)
	return err
}
