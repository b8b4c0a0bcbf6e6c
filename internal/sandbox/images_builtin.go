//go:build linux

package sandbox

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
	"github.com/paddock-sandbox/paddock/internal/image/imagestore"
	"github.com/paddock-sandbox/paddock/internal/image/layertar"
	"github.com/paddock-sandbox/paddock/internal/image/recipe"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

const (
	fromApt      = "apt"
	maxTailBytes = 2 << 10
)

// making lets one built-in image be made at a time, so that the second caller finds it done.
var making = make(lock, 1)

// recipeSource is fromApt, or the name of the image that a recipe starts from.
func (m *Manager) recipeSource(r *recipe.Recipe) string {
	if r.On != "" {
		r = recipe.Find(r.On)
	}
	switch source := m.Settings.Get(config.BaseFrom); {
	case source != "auto":
		return source
	case recipe.HostRelease() != "":
		return fromApt
	}
	return r.From
}

// makeBuiltIn follows a recipe, unless another caller has done that meanwhile.
func (m *Manager) makeBuiltIn(ctx context.Context, r *recipe.Recipe, request api.PullRequest, progress func(api.ImageProgress)) (*imagestore.Image, error) {
	before, _ := m.Images.Inspect(r.Name) // there may be none
	var parent *imagestore.Image
	if r.On != "" {
		var err error
		if parent, err = m.PullImage(ctx, api.PullRequest{Ref: r.On, IfMissing: true, Auth: request.Auth}, progress); err != nil {
			return nil, err
		}
		defer parent.Release()
	}
	if len(making) > 0 {
		imagestore.NewMeter("Waiting for an image that is being made", nil, progress)
	}
	if err := making.acquire(ctx); err != nil {
		return nil, err
	}
	defer making.unlock()
	if now, err := m.Images.Inspect(r.Name); err == nil && (request.IfMissing || now.Digest != before.Digest) {
		return m.Images.Get(r.Name)
	}
	if parent != nil {
		return m.makeOn(ctx, parent, r, request.IfMissing, progress)
	}
	return m.makeDebian(ctx, r, request.Auth, progress)
}

// makeDebian follows a recipe in a sandbox, and stores that one's disk as a single layer.
func (m *Manager) makeDebian(ctx context.Context, r *recipe.Recipe, auth *api.RegistryAuth, progress func(api.ImageProgress)) (*imagestore.Image, error) {
	step := func(name string) { imagestore.NewMeter(name, nil, progress) }
	step("Fetching Debian")
	start, err := m.recipeStart(ctx, r, auth, progress)
	if err != nil {
		return nil, err
	}
	defer m.Images.Discard(start.Digest)
	defer start.Release()
	step("Installing packages")
	fromDebs := m.recipeSource(r) == fromApt
	create := api.CreateRequest{Image: start.Digest, IdleMS: api.NeverIdle}
	if !fromDebs {
		create.Network.Allow = []string{"*"} // the image names its own mirrors, and the sandbox holds nothing
	}
	b, err := m.createScratch(ctx, create)
	if err != nil {
		return nil, err
	}
	defer func() { _ = m.Remove(context.WithoutCancel(ctx), b.id, true) }() // or else the next daemon does
	if err := m.runRecipe(ctx, b.id, r, fromDebs); err != nil {
		return nil, err
	}
	if _, err := m.Stop(ctx, b.id); err != nil {
		return nil, err
	}
	step("Storing the image")
	return m.Images.Derive(ctx, nil, imagestore.Change{
		CreatedBy: "Paddock's recipe " + r.Name,
		Layer:     func(out io.Writer) error { return m.packWhole(out, b, start) },
		Edit:      func(c *v1.Config) { c.Env, c.Cmd = r.Env, []string{"/bin/bash"} },
	}, r.Name)
}

func (m *Manager) recipeStart(ctx context.Context, r *recipe.Recipe, auth *api.RegistryAuth, progress func(api.ImageProgress)) (*imagestore.Image, error) {
	if source := m.recipeSource(r); source != fromApt {
		if img, err := m.Images.Get(source); !api.IsKind(err, api.NotFound) {
			return img, err
		}
		return m.Registry().Pull(ctx, source, auth, progress)
	}
	dir, err := m.Images.TempDir()
	if err != nil {
		return nil, err
	}
	defer func() { _ = layer.RemoveAll(dir) }()
	debs, err := recipe.Download(ctx, dir, r)
	if err != nil {
		return nil, err
	}
	return m.Images.Derive(ctx, nil, imagestore.Change{Layer: func(out io.Writer) error { return debs.WriteRoot(ctx, out) }})
}

func (m *Manager) runRecipe(ctx context.Context, id string, r *recipe.Recipe, fromDebs bool) error {
	agent, release, err := m.Agent(ctx, id)
	if err != nil {
		return err
	}
	var output tailWriter
	command := api.Command{Argv: api.Texts(r.Command(fromDebs)), User: "root", Workdir: "/"}
	exit, err := agent.Run(ctx, command, guestclient.Streams{Stdout: &output, Stderr: &output})
	if release(); err != nil {
		return err
	}
	if exit.Status != 0 {
		return api.Errorf(api.Unavailable, "making %s failed with status %d: %s\n%s", r.Name, exit.Status, exit.Reason, strings.TrimSpace(string(output.data))).
			WithHint("Try again, or give the name to an image of your own with `paddock image tag`.")
	}
	return nil
}

// packWhole writes all of a stopped sandbox's disk as one layer.
func (m *Manager) packWhole(out io.Writer, b *box, start *imagestore.Image) error {
	rec := b.snapshot()
	packer := layertar.NewPacker(out)
	packer.Skip = func(at string, _ layer.Entry) bool { return imagestore.NetworkFiles[at] != "" }
	setup := []layer.Source{{Path: rec.Image.Layers[0]}}
	return errors.Join(packer.Changes(slices.Concat(ownSources(m.layerDirs(b, rec)), setup, start.Sources()), nil), packer.Close())
}

// tailWriter keeps the end of what is written to it.
type tailWriter struct {
	mu   sync.Mutex
	data []byte
}

func (w *tailWriter) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.data = append(w.data, data...)
	w.data = w.data[max(len(w.data)-maxTailBytes, 0):]
	return len(data), nil
}

// createScratch starts a sandbox for Paddock's own work, which the next daemon removes.
func (m *Manager) createScratch(ctx context.Context, request api.CreateRequest) (*box, error) {
	request.Isolation = m.buildTier()
	plan, err := m.planRequest(request)
	if err != nil {
		return nil, err
	}
	plan.Scratch, plan.ImageName = true, request.Image
	if plan.Image, err = m.rootOf(ctx, request.Image, nil); err != nil {
		return nil, err
	}
	created, err := m.createFrom(ctx, request.Name, plan, nil)
	if err != nil {
		return nil, err
	}
	return m.find(created.ID)
}
