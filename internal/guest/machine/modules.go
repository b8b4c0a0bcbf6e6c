//go:build linux

package machine

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/guest/machine/bootwire"
)

func loadModule(name string, image []byte) error {
	if err := unix.InitModule(image, ""); err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("loading %s: %w", name, err)
	}
	return nil
}

func loadBootModules() error {
	paths, err := filepath.Glob(bootwire.BootModules + "/*")
	for i := 0; err == nil && i < len(paths); i++ {
		var image []byte
		if image, err = os.ReadFile(paths[i]); err == nil {
			err = loadModule(paths[i], image)
		}
	}
	return errors.Join(err, os.RemoveAll(bootwire.BootModules))
}

// Modprobe loads what the kernel asks for by a name or an alias, such as a container engine's bridge.
func Modprobe(wanted string) error {
	const dir = filesDir + "/0" + bootwire.KernelDir + "/"
	// A request during the boot would wait for a disk that is not there yet.
	if _, err := os.Stat(connectedMark); err != nil {
		return err
	}
	index, err := os.ReadFile(dir + bootwire.ModuleIndex)
	if err != nil {
		return err
	}
	pack, err := os.Open(dir + bootwire.ModulePack)
	if err != nil {
		return err
	}
	defer pack.Close()
	loaded, _ := os.ReadFile("/proc/modules")
	err = fmt.Errorf("there is no module %s", wanted)
	// Several may answer to an alias, of which some do not suit this processor.
	for _, module := range bootwire.FindModules(string(index), wanted) {
		if err = nil; strings.Contains("\n"+string(loaded), "\n"+module.Name+" ") {
			continue
		}
		image := make([]byte, module.Size)
		if _, err = pack.ReadAt(image, module.Offset); err == nil {
			err = loadModule(module.Name, image)
		}
	}
	return err
}
