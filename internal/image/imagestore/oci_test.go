//go:build linux

package imagestore

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/paddock-sandbox/paddock/api"
)

// descriptor is left open for more fields.
func descriptor(kind types.MediaType, content string) string {
	return fmt.Sprintf(`{"mediaType":%q,"size":%d,"digest":"sha256:%x"`, kind, len(content), sha256.Sum256([]byte(content)))
}

var notImages = descriptor("application/xml", "<a/>") + "}," + descriptor(types.OCIManifestSchema1, "{}") + `,"artifactType":"application/x.sbom"}`

// importLayout imports an image with no layers, from an index that lists other things first.
func importLayout(t *testing.T, rootType string) error {
	config := fmt.Sprintf(`{"rootfs":{"type":%q,"diff_ids":[]}}`, rootType)
	manifest := `{"schemaVersion":2,"config":` + descriptor(types.OCIConfigJSON, config) + "}}"
	image := descriptor(types.OCIManifestSchema1, manifest) + `,"annotations":{"` + ociRefAnnotation + `":"app:1"}}`
	return importFiles(t, newStore(t), entries{
		file("index.json", `{"manifests":[`+notImages+","+image+"]}"), file("blobs/config", config), file("blobs/manifest", manifest),
	})
}

func TestALayoutMayListMoreThanImages(t *testing.T) { must(t, importLayout(t, "layers")) }

func TestFormatsThatAreNotKnownAreRefusedByName(t *testing.T) {
	_, old := ParseManifest([]byte(`{"schemaVersion":1,"fsLayers":[]}`))
	_, empty := ChooseManifest(v1.Descriptor{MediaType: types.OCIImageIndex}, func(v1.Descriptor) ([]byte, error) {
		return []byte(`{"manifests":[` + notImages + "]}"), nil
	})
	for want, err := range map[string]error{"schema 1": old, "no container image": empty, `"blocks"`: importLayout(t, "blocks")} {
		if !api.IsKind(err, api.Unsupported) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", want, err)
		}
	}
}

func TestARegistrysIndexLeadsToTheImage(t *testing.T) {
	const manifest = "the image's"
	got, err := ChooseManifest(v1.Descriptor{MediaType: types.OCIImageIndex + "; charset=utf-8"}, func(wanted v1.Descriptor) ([]byte, error) {
		if wanted.Size == int64(len(manifest)) {
			return []byte(manifest), nil
		}
		return []byte(`{"manifests":[` + notImages + "," + descriptor(types.OCIManifestSchema1, manifest) + "}]}"), nil
	})
	if string(got) != manifest {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestANumberWithNoAccountIsInRootsGroup(t *testing.T) {
	for spec, want := range map[string][2]uint32{"1001": {1001, 0}, "1001:5": {1001, 5}, "7": {7, 8}, "root": {0, 0}} {
		if got, err := findAccount(spec, "ann:x:7:8::/home/ann:/bin/sh\n", ""); err != nil || [2]uint32{got.UID, got.GID} != want {
			t.Errorf("%s: got %+v, %v", spec, got, err)
		}
	}
}
