//go:build linux

// Package kernel keeps the Linux kernels that machines boot, each made from a Debian package.
package kernel

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/machine/bootwire"
)

// A store has a folder for each kernel, which never changes, and a link to the one in use.
const (
	dirPrefix   = "linux-"
	currentLink = "current"
	imageFile   = "vmlinuz"
)

// bootModules reach the disk. Each may be built in instead.
var bootModules = []string{"virtio_mmio", "virtio_console", "virtio_net", "fuse"}

// Kernel is one prepared kernel. A saved machine needs its own, for the modules that it has yet to load.
type Kernel struct {
	// Name is the kernel's release, and a digest of its package.
	Name string
	// Dir belongs at bootwire.KernelDir.
	Dir string
}

// Current returns the kernel that was prepared last.
func Current(store string) (Kernel, error) {
	name, err := os.Readlink(filepath.Join(store, currentLink))
	if err == nil {
		if k, err := Named(store, strings.TrimPrefix(name, dirPrefix)); err == nil {
			return k, nil
		}
	}
	return Kernel{}, api.Errorf(api.Unsupported, "it has no kernel yet").WithHint("Run `paddock microvm prepare`.")
}

// Named returns a kernel that has been prepared at some time.
func Named(store, name string) (Kernel, error) {
	k := Kernel{Name: name, Dir: Dir(store, name)}
	_, err := os.Stat(k.Image())
	return k, err
}

// Image is the path of the file to boot.
func (k Kernel) Image() string { return filepath.Join(k.Dir, imageFile) }

// Dir is the folder that a kernel has or would have. Its name may come from a stranger's save.
func Dir(store, name string) string {
	return filepath.Join(store, dirPrefix+strings.ReplaceAll(name, "/", ""))
}

// Old lists the folders of all kernels but the current one.
func Old(store string) []string {
	current, _ := Current(store)
	dirs, _ := filepath.Glob(Dir(store, "*"))
	return slices.DeleteFunc(dirs, func(dir string) bool { return dir == current.Dir })
}

// Remove first takes away the file by which a kernel exists.
func Remove(dir string) error {
	return errors.Join(os.RemoveAll(filepath.Join(dir, imageFile)), os.RemoveAll(dir))
}

// WriteInitrd writes the machine's first file system, in which the agent's program is init.
func (k Kernel) WriteInitrd(w io.Writer, agent string) error {
	program, programErr := os.ReadFile(agent)
	index, indexErr := os.ReadFile(filepath.Join(k.Dir, bootwire.ModuleIndex))
	pack, err := os.Open(filepath.Join(k.Dir, bootwire.ModulePack))
	if err != nil {
		return err
	}
	defer pack.Close()
	archive := &cpio{w: w, err: errors.Join(programErr, indexErr)}
	archive.add(path.Dir(bootwire.Modprobe), unix.S_IFDIR|0o755, nil)
	archive.add(bootwire.Modprobe, unix.S_IFLNK|0o777, []byte(bootwire.Init))
	archive.add(bootwire.Init, unix.S_IFREG|0o755, program)
	archive.add(bootwire.BootModules, unix.S_IFDIR|0o755, nil)
	added := map[string]bool{}
	for _, name := range bootModules {
		for _, module := range bootwire.FindModules(string(index), name) {
			if added[module.Name] {
				continue
			}
			image, err := io.ReadAll(io.NewSectionReader(pack, module.Offset, module.Size))
			added[module.Name], archive.err = true, errors.Join(archive.err, err)
			archive.add(fmt.Sprintf("%s/%02d-%s", bootwire.BootModules, len(added), module.Name), unix.S_IFREG|0o644, image)
		}
	}
	archive.add("/TRAILER!!!", 0, nil)
	return archive.err
}

// cpio writes the "newc" format, and keeps its first error.
type cpio struct {
	w     io.Writer
	count int
	err   error
}

func (c *cpio) add(absolute string, mode uint32, data []byte) {
	name := absolute[1:] + "\x00"
	c.count++
	header := []byte("070701")
	for _, field := range []int{c.count, int(mode), 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name), 0} {
		header = fmt.Appendf(header, "%08x", field)
	}
	for _, part := range [][]byte{append(header, name...), data} {
		if c.err == nil {
			_, c.err = c.w.Write(append(part, make([]byte, -len(part)&3)...))
		}
	}
}
