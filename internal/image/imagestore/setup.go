//go:build linux

package imagestore

import (
	"archive/tar"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/durable"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/image/layertar"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

const (
	// setupVersion changes when the same image would be set up differently.
	// Earlier folders stay, for the sandboxes that have them.
	setupVersion  = "v2"
	accountFile   = "account.json"
	maxSetupBytes = 64 << 20
)

// NetworkFiles are those of the setup layer that are true only inside a sandbox.
var NetworkFiles = map[string]string{
	"/etc/hostname":    api.Hostname + "\n",
	"/etc/hosts":       "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n127.0.0.1 " + api.Hostname + "\n",
	"/etc/resolv.conf": "nameserver " + driver.GatewayAddr.String() + "\n",
}

// Root returns the image as a driver takes it: its layers, under one more that
// has the network's files, the default user and the folders that a sandbox needs.
func (img *Image) Root() (image.Image, error) {
	dir := filepath.Join(img.store.path(setupDir), hexOf(img.Digest), setupVersion)
	data, err := os.ReadFile(filepath.Join(dir, accountFile))
	if errors.Is(err, os.ErrNotExist) {
		data, err = img.writeSetup(dir)
	}
	if err != nil {
		return image.Image{}, fmt.Errorf("setting up the image: %w", err)
	}
	config := img.Config.Config
	root := image.Image{Digest: img.Digest, Template: img.Template(), Layers: append([]string{filepath.Join(dir, filesDir)}, img.LayerDirs()...)}
	root.Env = slices.DeleteFunc(slices.Clone(config.Env), func(pair string) bool {
		return strings.Index(pair, "=") < 1 || strings.ContainsRune(pair, 0)
	})
	if config.WorkingDir != "" {
		root.Workdir = path.Join("/", config.WorkingDir)
	}
	return root, json.Unmarshal(data, &root.Account)
}

func (img *Image) writeSetup(dir string) (account []byte, err error) {
	root, err := layer.Open(img.Sources()...)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	s := &setup{root: root}
	s.out = tar.NewWriter(&s.archive)
	user, err := s.addAccounts(img.Config.Config.User)
	if err != nil {
		return nil, err
	}
	s.addPlaces(user, img.Config.Config.WorkingDir)
	draft, err := img.store.TempDir()
	if err != nil {
		return nil, err
	}
	defer func() { _ = layer.RemoveAll(draft) }()
	files := filepath.Join(draft, filesDir)
	account, err = json.Marshal(user)
	if err := errors.Join(err, s.err, s.out.Close(), os.Mkdir(files, 0o755), os.MkdirAll(filepath.Dir(dir), 0o700)); err != nil {
		return nil, err
	}
	if _, err := layertar.Unpack(&s.archive, files, img.LayerDirs(), maxSetupBytes); err != nil {
		return nil, err
	}
	if err := errors.Join(flushFiles(files), durable.WriteFile(filepath.Join(draft, accountFile), account)); err != nil {
		return nil, err
	}
	// A rival that got there first wrote the same.
	if err := os.Rename(draft, dir); err != nil && !errors.Is(err, os.ErrExist) {
		return nil, err
	}
	return account, nil
}

func flushFiles(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		return durable.Flush(path)
	})
}

// setup writes the extra layer's archive. It keeps the first error.
type setup struct {
	root    *layer.Dir
	archive bytes.Buffer
	out     *tar.Writer
	err     error
}

func (s *setup) addPlaces(user image.Account, workdir string) {
	for name, content := range NetworkFiles {
		s.addFile(name, layer.Attr{Mode: 0o644}, content)
	}
	for name, mode := range map[string]uint32{"/dev": 0o755, "/proc": 0o555, "/sys": 0o555, "/tmp": 0o1777, "/root": 0o700} {
		s.addMissingDir(name, layer.Attr{Mode: mode})
	}
	own := layer.Attr{UID: user.UID, GID: user.GID, Mode: 0o755}
	s.addDir(api.WorkspaceDir, own)
	if user.Home != "/root" {
		s.addMissingDir(user.Home, own)
	}
	if user.Home != api.DefaultHome {
		s.addMissingDir(api.DefaultHome, layer.Attr{UID: api.DefaultUID, GID: api.DefaultUID, Mode: 0o755})
	}
	s.addMissingDir(workdir, own)
	// The sandbox is the boundary, so nothing inside asks for a password.
	if _, ok := s.find("/etc/sudoers.d"); ok {
		s.addFile("/etc/sudoers.d/paddock", layer.Attr{Mode: 0o440}, api.DefaultUser+" ALL=(ALL:ALL) NOPASSWD: ALL\n")
	}
}

func (s *setup) find(name string) (layer.Entry, bool) {
	parent, entry, _, err := s.root.Resolve(name, true)
	if err == nil {
		parent.Close()
	}
	return entry, err == nil
}

// read returns a file's content, and its owner and mode or else those of a new one.
func (s *setup) read(name string) (string, layer.Attr) {
	parent, entry, _, err := s.root.Resolve(name, true)
	if err != nil {
		return "", layer.Attr{Mode: 0o644}
	}
	defer parent.Close()
	if !entry.IsRegular() || entry.Host.Size > MaxJSONBytes {
		s.err = cmp.Or(s.err, error(api.Errorf(api.Invalid, "the image's %s is not a file, or is larger than 8 MiB", name)))
		return "", entry.Attr
	}
	var data []byte
	file, err := parent.OpenFile(entry)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(file)
	}
	s.err = cmp.Or(s.err, err)
	return string(data), entry.Attr
}

func (s *setup) add(name string, kind byte, attr layer.Attr, content string) {
	if s.err == nil {
		s.err = s.out.WriteHeader(&tar.Header{
			Name: name, Typeflag: kind, Mode: int64(attr.Mode & 0o7777), Uid: int(attr.UID), Gid: int(attr.GID), Size: int64(len(content)),
		})
	}
	if s.err == nil {
		_, s.err = io.WriteString(s.out, content)
	}
}

func (s *setup) addFile(name string, attr layer.Attr, content string) {
	s.add(name, tar.TypeReg, attr, content)
}

func (s *setup) addDir(name string, attr layer.Attr) { s.add(name, tar.TypeDir, attr, "") }

func (s *setup) addMissingDir(name string, attr layer.Attr) {
	if name = path.Join("/", name); name == "/" {
		return
	}
	// A home such as /dev/null, or one below a file, cannot be made.
	for above := name; above != "/"; above = path.Dir(above) {
		if entry, ok := s.find(above); ok && (above == name || !entry.IsDir()) || path.Dir(above) == "/dev" {
			return
		}
	}
	s.addDir(name, attr)
}
