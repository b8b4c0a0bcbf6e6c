//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/image/hostimage"
	"github.com/paddock-sandbox/paddock/internal/image/imagestore"
	"github.com/paddock-sandbox/paddock/internal/image/recipe"
	"github.com/paddock-sandbox/paddock/internal/image/registry"
	"github.com/paddock-sandbox/paddock/internal/volume"
)

// openStores opens the images and the volumes, and tells them who uses what.
func (m *Manager) openStores() (err error) {
	if m.Images, err = imagestore.Open(filepath.Join(m.Dirs.Data, "images", "oci"), m.Settings.Bytes(config.ImageLimit)); err != nil {
		return err
	}
	if m.Volumes, err = volume.Open(filepath.Join(m.Dirs.Data, "volumes")); err != nil {
		return err
	}
	m.Images.Users, m.Volumes.Users = m.imageUsers, m.volumeUsers
	m.Images.CheckName = m.checkImageName
	return nil
}

func (m *Manager) checkImageName(name string) error {
	if m.findSnapshot(name) != nil {
		return api.Errorf(api.Conflict, "there is already a snapshot named %q", name).WithHint("Choose another name: --image takes both.")
	}
	return nil
}

func (m *Manager) imageUsers() map[string][]string {
	users := map[string][]string{}
	for user, rec := range m.records() {
		if !strings.HasPrefix(user, "snapshot "+templatePrefix) { // that goes with its image
			users[rec.Image.Digest] = append(users[rec.Image.Digest], user)
		}
	}
	return users
}

// Registry is the way to registries, under the daemon's settings.
func (m *Manager) Registry() *registry.Client {
	return &registry.Client{Store: m.Images, Default: m.Settings.Get(config.Registry)}
}

// ImageOrigin says whether a sandbox could start from ref now, and where a pull would go.
func (m *Manager) ImageOrigin(ref string) api.ImageOrigin {
	origin := api.ImageOrigin{Present: ref == api.HostImage || m.Images.Has(ref) || m.findSnapshot(ref) != nil}
	if r := recipe.Find(ref); r != nil {
		if ref = m.recipeSource(r); ref == fromApt {
			return origin
		}
	}
	origin.Registry, _ = m.Registry().Host(ref) // a pull says what is wrong with the name
	return origin
}

// PullImage fetches an image, or makes a built-in one, for the caller to release. Progress may be nil.
func (m *Manager) PullImage(ctx context.Context, request api.PullRequest, progress func(api.ImageProgress)) (*imagestore.Image, error) {
	ref := request.Ref
	if r := recipe.Find(ref); r != nil && (!request.IfMissing || !m.Images.Has(ref)) {
		return m.makeBuiltIn(ctx, r, request, progress)
	}
	if request.IfMissing {
		img, err := m.Images.Get(ref)
		if !api.IsKind(err, api.NotFound) || imagestore.IsDigest(ref) {
			return img, err
		}
		// A mistyped name of the user's own must not start a stranger's image.
		if !strings.ContainsAny(ref, ":/") {
			failure := api.AsError(err)
			return nil, failure.WithHint("%s To take it from a registry, give its tag: %s:latest.", failure.Hint, ref)
		}
	}
	return m.Registry().Pull(ctx, ref, request.Auth, progress)
}

// rootOf returns the root that a sandbox starts from, and pulls its image if need be.
func (m *Manager) rootOf(ctx context.Context, ref string, tools *api.HostTools) (image.Image, error) {
	if cmp.Or(ref, api.HostImage) == api.HostImage {
		if tools != nil && tools.Daemons {
			tools = &api.HostTools{Home: os.Getenv("HOME"), Path: os.Getenv("PATH")}
		}
		return hostimage.Build(filepath.Join(m.Dirs.Data, "images", api.HostImage), tools)
	}
	img, err := m.PullImage(ctx, api.PullRequest{Ref: ref, IfMissing: true}, nil)
	if err != nil {
		return image.Image{}, err
	}
	defer img.Release()
	root, err := img.Root()
	if err != nil {
		return root, err
	}
	return root, checkEnv(api.Texts(root.Env))
}

// checkImage catches a removal that came before the sandbox could be seen to use the image.
func (m *Manager) checkImage(rec record) error {
	if rec.Image.Digest != "" && !m.Images.Has(rec.Image.Digest) {
		return api.Errorf(api.Unavailable, "image %s has just been removed", rec.ImageName).WithHint("Try again.")
	}
	return nil
}
