//go:build linux

package recipe

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

const maxStatusBytes = 16 << 20

// plainField is as much of a package's record as apt needs to know what is missing.
var plainField = regexp.MustCompile(`^((Package|Status|Version|Architecture|Multi-Arch|Provides|Depends|Pre-Depends|Conflicts|Breaks|Replaces): [-\w .,:|~+()<=>]+)?\n$`)

// Installed returns the packages of an image. It is nil unless they are from this machine's release of Debian.
func Installed(r *Recipe, image []layer.Source) ([]byte, error) {
	root, err := layer.Open(image...)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	status := readFile(root, "/var/lib/dpkg/status")
	if len(status) == 0 {
		return nil, api.Errorf(api.Unsupported, "%s is made from the image %s, and yours of that name is not Debian", r.Name, r.On).
			WithHint("Give yours another name, or give the name %s to an image of your own with `paddock image tag`.", r.Name)
	}
	if release := HostRelease(); release == "" || debianRelease(readFile(root, "/etc/os-release")) != release {
		return nil, nil
	}
	return installedPackages(status), nil
}

// installedPackages keeps all else that a guest may have written from the host's apt.
func installedPackages(status []byte) (kept []byte) {
	for line := range bytes.Lines(status) {
		if plainField.Match(line) {
			kept = append(kept, line...)
		}
	}
	return kept
}

// readFile gives nothing for what is not a regular file.
func readFile(root *layer.Dir, name string) []byte {
	parent, entry, _, err := root.Resolve(name, true)
	if err != nil {
		return nil
	}
	defer parent.Close()
	file, err := parent.OpenFile(entry)
	if err != nil {
		return nil
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, maxStatusBytes))
	return content
}

// DownloadMissing is Download for a recipe that adds to an image. It returns a layer that has the packages under /debs.
func DownloadMissing(ctx context.Context, dir string, r *Recipe, installed []byte) (layerDir string, err error) {
	d, err := newDebs(dir, r, fmt.Appendf(installed, "\n%sStatus: install ok installed\n", r.standIn()))
	if err != nil {
		return "", err
	}
	_, updateErr := d.apt(ctx, "update")
	if _, err := d.fetch(ctx, r.Packages); err != nil {
		return "", fetchFailure(errors.Join(err, updateErr))
	}
	layerDir = filepath.Join(dir, "layer")
	return layerDir, errors.Join(os.Mkdir(layerDir, 0o755), os.Rename(filepath.Join(dir, "archives"), filepath.Join(layerDir, "debs")))
}
