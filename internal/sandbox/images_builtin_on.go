//go:build linux

package sandbox

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/image/imagestore"
	"github.com/paddock-sandbox/paddock/internal/image/layertar"
	"github.com/paddock-sandbox/paddock/internal/image/recipe"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

// makeOn follows a recipe that adds two layers to parent: packages, which are slow
// to make and so are cached as a build's step is, and the recipe's own files.
func (m *Manager) makeOn(ctx context.Context, parent *imagestore.Image, r *recipe.Recipe, useCache bool, progress func(api.ImageProgress)) (_ *imagestore.Image, err error) {
	key := fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q", parent.Digest, r.Command(false))))
	var packages *imagestore.Image
	if useCache {
		packages, err = m.Images.Recall(key)
	}
	if packages == nil && err == nil {
		packages, err = m.addPackages(ctx, parent, r, progress)
	}
	if err != nil {
		return nil, err
	}
	defer packages.Release()
	if err := m.Images.Remember(packages, key); err != nil {
		return nil, err
	}
	img, err := m.Images.Derive(ctx, packages, imagestore.Change{CreatedBy: "the files of Paddock's recipe " + r.Name, Layer: r.WriteFiles, Edit: r.Configure})
	if err != nil {
		return nil, err
	}
	if r.Start != "" {
		imagestore.NewMeter("Starting "+r.Name+" to save it warm", nil, progress)
	}
	if err := m.Publish(ctx, img, api.CreateRequest{Image: r.Name}, []string{r.Name}); err != nil {
		img.Release()
		m.Images.Discard(img.Digest)
		return nil, err
	}
	return img, nil
}

func (m *Manager) addPackages(ctx context.Context, parent *imagestore.Image, r *recipe.Recipe, progress func(api.ImageProgress)) (*imagestore.Image, error) {
	step := func(name string) { imagestore.NewMeter(name, nil, progress) }
	below, err := parent.Root()
	if err != nil {
		return nil, err
	}
	installed, err := recipe.Installed(r, parent.Sources())
	if err != nil {
		return nil, err
	}
	root, create := image.Image{Layers: below.Layers}, api.CreateRequest{Image: r.Name}
	fromDebs := installed != nil && m.recipeSource(r) == fromApt
	if fromDebs {
		step("Fetching the packages of " + r.Name)
		dir, err := m.Images.TempDir()
		if err != nil {
			return nil, err
		}
		defer func() { _ = layer.RemoveAll(dir) }()
		debs, err := recipe.DownloadMissing(ctx, dir, r, installed)
		if err != nil {
			return nil, err
		}
		root.Layers = slices.Concat([]string{debs}, below.Layers)
	} else {
		create.Network.Allow = []string{"*"} // the image names its own mirrors, and the sandbox holds nothing
	}
	step("Installing the packages of " + r.Name)
	created, err := m.CreateForBuild(ctx, create, root)
	if err != nil {
		return nil, err
	}
	defer func() { _ = m.Remove(context.WithoutCancel(ctx), created.ID, true) }() // or else the next daemon does
	if err := m.runRecipe(ctx, created.ID, r, fromDebs); err != nil {
		return nil, err
	}
	written, _, err := m.StopForBuild(ctx, created.ID)
	if err != nil {
		return nil, err
	}
	step("Storing " + r.Name)
	return m.Images.Derive(ctx, parent, imagestore.Change{CreatedBy: "Paddock's recipe " + r.Name, Step: true, Layer: func(out io.Writer) error {
		packer := layertar.NewPacker(out)
		packer.Skip = func(at string, _ layer.Entry) bool { return at == path.Dir(driver.AgentPath) }
		return errors.Join(packer.Changes(written, parent.Sources()), packer.Close())
	}})
}
