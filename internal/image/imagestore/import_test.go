//go:build linux

package imagestore

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image/imagetest"
)

// oneLayer is an image whose configuration lists the layer claimed, and which has the blob.
type oneLayer struct{ claimed, blob []byte }

func honest(layer []byte) oneLayer { return oneLayer{layer, layer} }

func savedFiles(t *testing.T, images ...oneLayer) (files entries) {
	t.Helper()
	var list []dockerEntry
	for i, img := range images {
		name := fmt.Sprint("blobs/", i)
		config := fmt.Sprintf(`{"rootfs":{"type":"layers","diff_ids":["sha256:%x"]}}`, sha256.Sum256(img.claimed))
		files = append(files, file(name, string(img.blob)), file(name+".json", config))
		list = append(list, dockerEntry{name + ".json", []string{fmt.Sprint("app:", i)}, []string{name}})
	}
	text, err := json.Marshal(list)
	must(t, err)
	return append(files, file("manifest.json", string(text)))
}

func importFiles(t *testing.T, s *Store, files entries) error {
	t.Helper()
	_, err := s.Import(t.Context(), bytes.NewReader(imagetest.Tar(t, files...)), "")
	return err
}

func TestAnArchivesImagesAppearTogetherOrNotAtAll(t *testing.T) {
	s, good := newStore(t), honest(imagetest.Tar(t, file("a", "a")))
	err := importFiles(t, s, savedFiles(t, good, honest(imagetest.Tar(t, file("../b", "")))))
	if !api.IsKind(err, api.Invalid) || !strings.Contains(err.Error(), "leads out") {
		t.Fatalf("got %v", err)
	}
	wantEmpty(t, s)
	must(t, importFiles(t, s, savedFiles(t, good, honest(imagetest.Tar(t, file("b", ""))))))
	if !s.Has("app:0") || !s.Has("app:1") {
		t.Fatalf("the store has %v", s.index)
	}
}

func TestAnArchiveCannotMultiplyItsLimits(t *testing.T) {
	s := newStore(t)
	// Each of these names counts 4 KiB, so a layer takes 9 MiB of the 16.
	large := func(name string) oneLayer {
		files := entries{file(name, "")}
		for range 2300 {
			files = append(files, dir("."))
		}
		return honest(imagetest.Tar(t, files...))
	}
	padding := strings.Repeat(" ", 1<<20)
	entry := fmt.Sprintf(`{"digest":"sha256:%x"},`, sha256.Sum256([]byte(padding)))
	for want, files := range map[string]entries{
		"larger than the limit": savedFiles(t, large("a"), large("b")),
		"a name of more than":   {file("blobs/a", ""), file(strings.Repeat("n", 2000), "")},
		"more than 1000 images": {file("manifest.json", "["+strings.Repeat("{},", 1000)+"{}]")},
		"501 layers":            {file("manifest.json", `[{"Layers":[`+strings.Repeat(`"a",`, 500)+`"a"]}]`)},
		"larger than 32 MiB":    {file("blobs/a", padding), file("index.json", `{"manifests":[`+strings.Repeat(entry, 40)+"{}]}")},
	} {
		if err := importFiles(t, s, files); !api.IsKind(err, api.Exhausted) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", want, err)
		}
		wantEmpty(t, s)
	}
	must(t, importFiles(t, s, savedFiles(t, large("a"))))
}

func TestAnImageCannotClaimAnothersLayer(t *testing.T) {
	s := newStore(t)
	imported(t, s, "first", entries{file("a", "a")})
	layer := imagetest.Tar(t, file("a", "a"))
	if err := importFiles(t, s, savedFiles(t, oneLayer{layer, imagetest.Tar(t, file("a", "other"))})); !api.IsKind(err, api.Invalid) {
		t.Fatalf("got %v", err)
	}
	packed, err := imagetest.Layer(t, true, file("a", "a")).Compressed()
	must(t, err)
	var blob bytes.Buffer
	_, err = blob.ReadFrom(packed)
	must(t, err)
	must(t, importFiles(t, s, savedFiles(t, oneLayer{layer, blob.Bytes()})))
}
