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
	"strings"
	"sync"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/cpuid"
	"gvisor.dev/gvisor/pkg/sentry/control/controlapi"
	"gvisor.dev/gvisor/pkg/state/statefile"
	"gvisor.dev/gvisor/pkg/urpc"
	"gvisor.dev/gvisor/runsc/boot/sentryapi"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/gvisor/serverconfig"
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
	HostFiles []hostFile `json:"host_files"`
}

type hostFile struct {
	Path    api.Text `json:"path"` // in the guest
	Size    int64    `json:"size"`
	ModTime int64    `json:"mod_time"`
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
	for _, file := range n.HostFiles {
		for _, bind := range img.Binds {
			rest, ok := strings.CutPrefix(string(file.Path), bind.Target)
			if !ok || rest != "" && rest[0] != '/' {
				continue
			}
			if info, err := os.Stat(bind.Source + rest); err != nil || info.Size() != file.Size || info.ModTime().UnixNano() != file.ModTime {
				return fmt.Errorf("%w: %s was in use, and has changed on the host", driver.ErrIncompatible, file.Path)
			}
		}
	}
	return nil
}

func (g *guest) Save(ctx context.Context, dir string) error {
	if err := g.keepBuild(); err != nil {
		return err
	}
	files, err := openMemoryFiles(dir, os.O_RDWR|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	defer closeFiles(files...)
	// Without Resume, even a failed save would end the guest.
	options := controlapi.SaveOpts{
		Metadata: statefile.CompressionLevelNone.ToMetadata(), FilePayload: urpc.FilePayload{Files: files},
		HavePagesFile: true, Resume: true,
	}
	err = withKernel(ctx, g.runDir, func(kernel *urpc.Client) error { return kernel.Call(sentryapi.ContMgrCheckpoint, &options, nil) })
	if err != nil {
		return err
	}
	n := needs{Version: needsVersion, Build: g.build, CPUFeatures: cpuFeatures()}
	if n.HostFiles, err = g.hostFilesInUse(); err != nil {
		return err
	}
	data, err := json.Marshal(n)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, needsFile), data, 0o600)
}

// hostFilesInUse looks at the kernel's descriptors, of which a save has just
// closed those that were only cached.
func (g *guest) hostFilesInUse() ([]hostFile, error) {
	dir := fmt.Sprintf("/proc/%d/fd", g.kernel.PID)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var files []hostFile
	for _, entry := range entries {
		link := filepath.Join(dir, entry.Name())
		target, _ := os.Readlink(link)
		path, ok := strings.CutPrefix(target, serverconfig.HostTree+"/")
		var st unix.Stat_t
		if path = "/" + path; !ok || strings.HasPrefix(path, driver.AgentPath) || unix.Stat(link, &st) != nil {
			continue
		}
		if st.Nlink == 0 {
			return nil, api.Errorf(api.Conflict, "it is using %s, which has since been replaced on the host", strings.TrimSuffix(path, " (deleted)")).
				WithHint("Restart the program that uses it, or keep only the files.")
		}
		if !strings.HasPrefix(path, api.WorkspaceDir+"/") {
			files = append(files, hostFile{Path: api.Text(path), Size: st.Size, ModTime: st.Mtim.Nano()})
		}
	}
	return files, nil
}

func openMemoryFiles(dir string, flags int) (files []*os.File, err error) {
	for _, name := range memoryFiles {
		file, err := os.OpenFile(filepath.Join(dir, name), flags, 0o600)
		if err != nil {
			closeFiles(files...)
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
	defer closeFiles(files...)
	options := sentryapi.RestoreOpts{FilePayload: urpc.FilePayload{Files: files}, HavePagesFile: true, Background: true}
	return kernel.Call(sentryapi.ContMgrRestore, &options, &sentryapi.RestoreReply{})
}

func (g *guest) Pin(ctx context.Context, name string) error {
	if g.phase != frozen {
		return errors.New("only a frozen guest's layer can be pinned")
	}
	_, err := askServer(ctx, g.runDir, serverconfig.Pin+name)
	return err
}
