//go:build linux

package recipe

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"

	"github.com/paddock-sandbox/paddock/api"
)

// DownloadDependency fetches the package that a metapackage stands for, as Download would, and returns its path.
func DownloadDependency(ctx context.Context, dir, metapackage string) (deb string, err error) {
	if HostRelease() == "" {
		return "", api.Errorf(api.Unsupported, "this machine has no Debian package sources to fetch %s from", metapackage).
			WithHint("Download the package that it depends on from a Debian mirror, and name the file with --deb.")
	}
	d, err := newDebs(dir, &Recipe{Name: metapackage}, nil)
	if err != nil {
		return "", err
	}
	_, updateErr := d.apt(ctx, "update")
	if deb, err = d.fetchAlone(ctx, metapackage); err == nil {
		var depends []byte
		if depends, err = command(ctx, "dpkg-deb", "--field", deb, "Depends").Output(); err == nil {
			deb, err = d.fetchAlone(ctx, string(regexp.MustCompile(`[a-z0-9][a-z0-9+.-]*`).Find(depends)))
		}
	}
	if err != nil {
		return "", fetchFailure(errors.Join(err, updateErr))
	}
	return deb, nil
}

func (d *Debs) fetchAlone(ctx context.Context, name string) (string, error) {
	if _, err := d.apt(ctx, "download", name); err != nil {
		return "", err
	}
	found, _ := filepath.Glob(filepath.Join(d.dir, name+"_*.deb"))
	if len(found) != 1 {
		return "", fmt.Errorf("apt left no file for %s", name)
	}
	return found[0], nil
}
