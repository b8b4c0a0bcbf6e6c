//go:build linux

package kernel

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
	"github.com/ulikunitz/xz"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/durable"
	"github.com/paddock-sandbox/paddock/internal/guest/machine/bootwire"
	"github.com/paddock-sandbox/paddock/internal/image/recipe"
)

const (
	// Package depends on Debian's latest kernel for virtual machines.
	Package      = "linux-image-cloud-amd64"
	maxFileBytes = 256 << 20
	debHint      = "Give the package that has the kernel itself, such as linux-image-6.1.0-40-cloud-amd64_*.deb, from Debian 12 or later."
)

// Prepare makes the kernel in a Debian package the current one. If deb is empty, it is fetched with this machine's apt.
func Prepare(ctx context.Context, store, deb string) (Kernel, error) {
	if err := os.MkdirAll(store, 0o755); err != nil {
		return Kernel{}, err
	}
	lock := flock.New(filepath.Join(store, "lock"))
	if err := lock.Lock(); err != nil {
		return Kernel{}, err
	}
	defer lock.Close()
	scratch := filepath.Join(store, "partial")
	draft := filepath.Join(scratch, "kernel")
	err := errors.Join(os.RemoveAll(scratch), os.MkdirAll(draft, 0o755))
	defer os.RemoveAll(scratch)
	if err == nil && deb == "" {
		deb, err = recipe.DownloadDependency(ctx, filepath.Join(scratch, "apt"), Package)
	}
	if err != nil {
		return Kernel{}, err
	}
	name, err := unpack(ctx, deb, draft)
	if err != nil {
		return Kernel{}, err
	}
	k, missing := Named(store, name)
	if missing != nil {
		files, _ := filepath.Glob(filepath.Join(draft, "*"))
		if err = errors.Join(durable.Flush(append(files, draft)...), os.RemoveAll(k.Dir)); err == nil {
			err = os.Rename(draft, k.Dir)
		}
	}
	if link := filepath.Join(scratch, currentLink); err == nil {
		err = errors.Join(os.Symlink(filepath.Base(k.Dir), link), os.Rename(link, filepath.Join(store, currentLink)))
	}
	return k, err
}

// contents is what has been read of a package.
type contents struct {
	dir, release string
	builtIn      string
	modules      map[string]module
	pack         *os.File
	packed       int64
}

type module struct {
	bootwire.Module
	aliases, needs []string
}

func unpack(ctx context.Context, deb, dir string) (name string, err error) {
	file, err := os.Open(deb)
	if err != nil {
		return "", api.Errorf(api.NotFound, "%w", err).WithHint(debHint)
	}
	defer file.Close()
	pack, err := os.Create(filepath.Join(dir, bootwire.ModulePack))
	if err != nil {
		return "", err
	}
	defer pack.Close()
	digest := sha256.New()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "dpkg-deb", "--fsys-tarfile", "/dev/stdin")
	cmd.Stdin, cmd.Stderr = io.TeeReader(file, digest), &stderr
	files, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return "", api.Errorf(api.Unsupported, "%w", err).WithHint("Install dpkg, which most distributions have as a package.")
	}
	c := &contents{dir: dir, pack: pack, modules: map[string]module{}}
	if err = c.read(tar.NewReader(files)); err == nil {
		_, err = io.Copy(io.Discard, files)
	}
	files.Close()
	if failed := cmd.Wait(); err == nil && failed != nil {
		return "", api.Errorf(api.Invalid, "%s is not a whole Debian package: %.300s", deb, bytes.TrimSpace(stderr.Bytes())).WithHint(debHint)
	}
	if err == nil {
		err = c.finish()
	}
	if err != nil {
		return "", api.Errorf(api.Invalid, "%s: %w", deb, err).WithHint(debHint)
	}
	return fmt.Sprintf("%s-%x", c.release, digest.Sum(nil)[:4]), nil
}

func moduleName(name string) string { return strings.ReplaceAll(name, "-", "_") }

// read uses no name of the package but its last part.
func (c *contents) read(archive *tar.Reader) error {
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		base, content := path.Base(header.Name), io.LimitReader(archive, maxFileBytes)
		release, isImage := strings.CutPrefix(base, "vmlinuz-")
		name, packing, isModule := strings.Cut(base, ".ko")
		if isModule && packing == ".xz" {
			if content, err = xz.NewReader(content); err != nil {
				return err
			}
		} else if header.Typeflag != tar.TypeReg || !isImage && base != "modules.builtin" && (!isModule || packing != "") {
			continue
		}
		data, err := io.ReadAll(io.LimitReader(content, maxFileBytes))
		switch {
		case err != nil:
		case isImage:
			c.release, err = release, os.WriteFile(filepath.Join(c.dir, imageFile), data, 0o644)
		case isModule:
			err = c.addModule(moduleName(name), data)
		default:
			c.builtIn = moduleName(string(data))
		}
		if err != nil {
			return err
		}
	}
}

// addModule reads what depmod would, which a host need not have.
func (c *contents) addModule(name string, data []byte) error {
	object, err := elf.NewFile(bytes.NewReader(data))
	if err != nil || object.Machine != elf.EM_X86_64 || object.Section(".modinfo") == nil {
		return fmt.Errorf("its module %s is not one for x86-64", name)
	}
	info, err := object.Section(".modinfo").Data()
	if err != nil {
		return err
	}
	m := module{Module: bootwire.Module{Name: name, Offset: c.packed, Size: int64(len(data))}, aliases: []string{name}}
	for field := range strings.SplitSeq(moduleName(string(info)), "\x00") {
		switch key, value, _ := strings.Cut(field, "="); {
		case key == "alias" && !strings.ContainsAny(value, "* \t\n"): // patterns are for hardware
			m.aliases = append(m.aliases, value)
		case key == "depends" && value != "":
			m.needs = strings.Split(value, ",")
		}
	}
	c.modules[name], c.packed = m, c.packed+m.Size
	_, err = c.pack.Write(data)
	return err
}

// loadOrder puts each module after those that it needs.
func (c *contents) loadOrder(wanted ...string) (order []bootwire.Module) {
	seen := map[string]bool{}
	var visit func(names []string)
	visit = func(names []string) {
		for _, name := range names {
			if m, exists := c.modules[name]; exists && !seen[name] {
				seen[name] = true
				visit(m.needs)
				order = append(order, m.Module)
			}
		}
	}
	visit(wanted)
	return order
}

func (c *contents) finish() error {
	if c.release == "" {
		return errors.New("it has no kernel")
	}
	for _, name := range bootModules {
		if _, exists := c.modules[name]; !exists && !strings.Contains(c.builtIn, "/"+name+".ko") {
			return fmt.Errorf("its kernel lacks %s", name)
		}
	}
	var index []byte
	for _, name := range slices.Sorted(maps.Keys(c.modules)) {
		index = append(index, bootwire.IndexLine(c.modules[name].aliases, c.loadOrder(name))...)
	}
	return os.WriteFile(filepath.Join(c.dir, bootwire.ModuleIndex), index, 0o644)
}
