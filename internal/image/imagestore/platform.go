//go:build linux

package imagestore

import (
	"bytes"
	"mime"
	"runtime"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/paddock-sandbox/paddock/api"
)

// Runs reports whether this machine runs images of a platform, which may be unknown.
func Runs(p *v1.Platform) bool {
	return p == nil || p.OS == "linux" && (p.Architecture == runtime.GOARCH || p.Architecture == "")
}

func wrongPlatform(offered string) error {
	return api.Errorf(api.Unsupported, "the image is for %.300s, and this machine is linux/%s", offered, runtime.GOARCH).
		WithHint("Use an image that was built for this platform.")
}

// ChooseManifest follows indexes from start to the manifest for this machine.
func ChooseManifest(start v1.Descriptor, fetch func(v1.Descriptor) ([]byte, error)) ([]byte, error) {
	for range maxIndexDepth {
		raw, err := fetch(start)
		kind, _, _ := mime.ParseMediaType(string(start.MediaType)) // a registry's may have parameters
		if err != nil || !types.MediaType(kind).IsIndex() {
			return raw, err
		}
		if len(raw) > MaxJSONBytes {
			return nil, errLargeDescription()
		}
		list, err := v1.ParseIndexManifest(bytes.NewReader(raw))
		if err != nil {
			return nil, api.Errorf(api.Invalid, "the image's index is damaged: %w", err)
		}
		if start, err = choosePlatform(list.Manifests); err != nil {
			return nil, err
		}
	}
	return nil, api.Errorf(api.Invalid, "the image's indexes nest more than %d deep", maxIndexDepth)
}

// mayBeImage is false for the rest that an index may list, which a reader must pass over.
func mayBeImage(entry v1.Descriptor) bool {
	known := entry.MediaType == "" || entry.MediaType.IsImage() || entry.MediaType.IsIndex()
	return known && (entry.ArtifactType == "" || types.MediaType(entry.ArtifactType).IsConfig())
}

// choosePlatform prefers the variant that every processor of the kind can run.
func choosePlatform(entries []v1.Descriptor) (v1.Descriptor, error) {
	var offered []string
	var usable []v1.Descriptor
	for _, entry := range entries {
		switch p := entry.Platform; {
		case !mayBeImage(entry):
		case !Runs(p):
			if p.OS != "unknown" {
				offered = append(offered, p.String())
			}
		case p != nil && (p.Variant == "" || p.Variant == "v1" || p.Variant == "v8"):
			return entry, nil
		default:
			usable = append(usable, entry)
		}
	}
	if len(usable)+len(offered) == 0 {
		return v1.Descriptor{}, api.Errorf(api.Unsupported, "its index lists no container image")
	}
	if len(usable) == 0 {
		return v1.Descriptor{}, wrongPlatform(strings.Join(offered, ", "))
	}
	return usable[0], nil
}
