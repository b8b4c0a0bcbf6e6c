//go:build linux

// Package hostimage makes the `host` image: this machine's programs and the
// caller's own tools, with a made-up /etc and nothing else of the host.
//
// It works by allowlist. A path is shown only if the tables in system.go or
// installs.go name it, or if it is a single program that PATH leads to.
package hostimage

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/paths"
)

const maxRemembered = 16

// built is an image, and what was read of the host to make it.
type built struct {
	image image.Image
	host  *survey
}

var remembered = struct {
	sync.Mutex
	byRequest map[string]built
}{byRequest: map[string]built{}}

// Build returns the image for a caller with the given tools, which may be nil.
// Its layer is a folder below cacheDir that never changes afterwards.
func Build(cacheDir string, tools *api.HostTools) (image.Image, error) {
	building.RLock()
	defer building.RUnlock()
	cacheDir, err := filepath.Abs(cacheDir)
	if err != nil {
		return image.Image{}, err
	}
	private := []string{cacheDir}
	if dirs, err := paths.Default(); err == nil {
		private = append(private, dirs.Data, dirs.Config)
	}
	request, err := json.Marshal([]any{private, tools})
	if err != nil {
		return image.Image{}, err
	}
	remembered.Lock()
	last, ok := remembered.byRequest[string(request)]
	remembered.Unlock()
	if !ok || !last.host.unchanged() {
		if last, err = build("/", cacheDir, private, tools); err != nil {
			return image.Image{}, fmt.Errorf("preparing the host image: %w", err)
		}
		remember(string(request), last)
	}
	img := last.image
	handedOut.Store(img.Layers[0], true)
	return image.Image{Layers: slices.Clone(img.Layers), Binds: slices.Clone(img.Binds), Env: slices.Clone(img.Env)}, nil
}

func remember(request string, b built) {
	remembered.Lock()
	defer remembered.Unlock()
	if len(remembered.byRequest) >= maxRemembered {
		clear(remembered.byRequest)
	}
	remembered.byRequest[request] = b
}

// build makes the image of the machine whose files are below root.
func build(root, cacheDir string, private []string, tools *api.HostTools) (built, error) {
	p := newPlan(newSurvey(root), private, tools)
	p.addSystem()
	p.addTools()
	p.addMadeUp()
	binds := p.finalBinds()
	dir, err := storeLayer(cacheDir, p.finalNodes())
	if err != nil {
		return built{}, err
	}
	p.host.note(dir) // If the layer is deleted, the next Build makes it again.
	return built{image.Image{Layers: []string{dir}, Binds: binds, Env: p.environment()}, p.host}, nil
}
