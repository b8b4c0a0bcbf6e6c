//go:build linux

package imagestore

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"path"
	"regexp"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	// peekBytes is enough to find an archive's first name, even behind a block of zstd.
	peekBytes        = 256 << 10
	maxArchiveFiles  = 20_000
	maxArchiveImages = 1000
	maxNameBytes     = 1024
	maxIndexDepth    = 4
	nameAnnotation   = "io.containerd.image.name"
	ociRefAnnotation = "org.opencontainers.image.ref.name"
)

// savedName matches what `docker save` archives and OCI layouts have at their top.
var savedName = regexp.MustCompile(`^(blobs|ingest|oci-layout|index\.json|manifest\.json|repositories|(sha256:)?[0-9a-f]{64}[.a-z]*)(/|$)`)

// Import stores the images in a `docker save` archive, a tar of an OCI layout, or
// a tar of a root file system. A tag that is given replaces the archive's own names.
func (s *Store) Import(ctx context.Context, archive io.Reader, tag string) (digests []string, err error) {
	if tag != "" {
		if tag, err = s.NewTag(tag); err != nil {
			return nil, err
		}
	}
	in := bufio.NewReaderSize(archive, peekBytes)
	start, _ := in.Peek(peekBytes)
	first, mediaType, err := firstName(start)
	if err != nil {
		return nil, err
	}
	d, err := s.Begin()
	if err != nil {
		return nil, err
	}
	defer d.Close()
	if savedName.MatchString(first) {
		return d.importSaved(ctx, in, tag)
	}
	if tag == "" {
		return nil, needsTag("a root file system has no name of its own")
	}
	img, err := d.importRoot(ctx, in, mediaType, tag)
	if err != nil {
		return nil, err
	}
	img.Release()
	return []string{img.Digest}, nil
}

func needsTag(why string) error {
	return api.Errorf(api.Invalid, "%s", why).WithHint("Give it one with -t NAME.")
}

func firstName(start []byte) (string, types.MediaType, error) {
	plain, mediaType, err := decompress(bytes.NewReader(start))
	if err != nil {
		return "", "", err
	}
	defer plain.Close()
	for reader := tar.NewReader(io.LimitReader(plain, MaxJSONBytes)); ; {
		header, err := reader.Next()
		if err != nil {
			return "", "", api.Errorf(api.Invalid, "it is not a tar archive, or has nothing in it").
				WithHint("Give a `docker save` archive, an OCI layout, or a tar of a root file system.")
		}
		if name := archiveName(header.Name); name != "" && header.Typeflag != tar.TypeXGlobalHeader {
			return name, mediaType, nil
		}
	}
}

func archiveName(name string) string { return path.Clean("/" + name)[1:] }

// importRoot keeps the archive as the image's one blob, and unpacks it on the way.
func (d *Draft) importRoot(ctx context.Context, archive io.Reader, mediaType types.MediaType, tag string) (*Image, error) {
	var id v1.Hash
	var dir string
	blob, err := d.writeBlob(func(out io.Writer) (err error) {
		if mediaType == types.OCIUncompressedLayer { // its two digests are the same
			dir, err = d.unpackPlain(ctx, io.TeeReader(archive, out), nil, d.store.MaxBytes)
		} else {
			id, err = d.unpack(ctx, io.TeeReader(archive, out), nil, nil, nil, d.store.MaxBytes)
		}
		return err
	})
	if err == nil && dir != "" {
		id, err = blob.Digest, d.keepLayer(dir, nil, blob.Digest)
	}
	if err != nil {
		return nil, err
	}
	// With no time in it, the same archive always gives the same digest.
	config := emptyConfig()
	config.RootFS.DiffIDs, blob.MediaType = []v1.Hash{id}, mediaType
	return d.commitNew(ctx, config, []v1.Descriptor{blob}, []string{tag})
}

// saved is an archive of images, whose files are now blobs of the draft.
type saved struct {
	*Draft
	files map[string]v1.Descriptor
	links map[string]string
	// described counts the JSON that has been read, since many entries can name one large blob.
	described int
}

// admit bounds the memory that an archive's images take before any is unpacked.
func (s *saved) admit(size int) error {
	if s.described += size; s.described > 4*MaxJSONBytes {
		return api.Errorf(api.Exhausted, "the archive's manifests are larger than 32 MiB").WithHint("Save fewer images at a time.")
	}
	return nil
}

func checkImageCount(count int) error {
	if count > maxArchiveImages {
		return api.Errorf(api.Exhausted, "the archive lists more than %d images", maxArchiveImages).WithHint("Save fewer at a time.")
	}
	return nil
}

type savedImage struct {
	manifest []byte
	names    []string
}

func (d *Draft) importSaved(ctx context.Context, archive io.Reader, tag string) (digests []string, err error) {
	s := &saved{Draft: d, files: map[string]v1.Descriptor{}, links: map[string]string{}}
	if err := s.read(archive); err != nil {
		return nil, err
	}
	list := s.dockerImages
	if _, isOCI := s.files["index.json"]; isOCI {
		list = s.ociImages
	}
	images, err := list()
	if err == nil {
		images, err = nameImages(images, tag)
	}
	if err != nil {
		return nil, err
	}
	var all []*prepared
	for _, each := range images {
		img, err := d.prepare(ctx, each.manifest, each.names, nil)
		if err != nil {
			return nil, err
		}
		all, digests = append(all, img), append(digests, img.digest)
	}
	if err := d.publish(ctx, all...); err != nil {
		return nil, err
	}
	return digests, nil
}

// nameImages joins the entries that are one image, and settles its names.
func nameImages(entries []savedImage, tag string) (images []savedImage, err error) {
	position := map[string]int{}
	for _, entry := range entries {
		if i, seen := position[string(entry.manifest)]; seen {
			images[i].names = append(images[i].names, entry.names...)
			continue
		}
		position[string(entry.manifest)] = len(images)
		images = append(images, entry)
	}
	switch {
	case len(images) == 0:
		return nil, api.Errorf(api.Invalid, "the archive lists no image")
	case tag != "" && len(images) > 1:
		return nil, api.Errorf(api.Invalid, "the archive holds %d images, and -t names one", len(images)).
			WithHint("Leave out -t, and name them afterwards with `paddock image tag`.")
	case tag != "":
		images[0].names = []string{tag}
	case len(images) == 1 && len(images[0].names) == 0:
		return nil, needsTag("the image in the archive has no name")
	}
	return images, nil
}

func (s *saved) read(archive io.Reader) error {
	plain, _, err := decompress(archive)
	if err != nil {
		return err
	}
	defer plain.Close()
	reader := tar.NewReader(plain)
	for range maxArchiveFiles {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && max(len(header.Name), len(header.Linkname)) > maxNameBytes {
			return api.Errorf(api.Exhausted, "the archive has a name of more than %d bytes", maxNameBytes)
		}
		if err == nil {
			switch name := archiveName(header.Name); header.Typeflag {
			case tar.TypeReg:
				s.files[name], err = s.AddBlob(reader)
			case tar.TypeSymlink:
				s.links[name] = archiveName(path.Join(path.Dir(name), header.Linkname))
			case tar.TypeLink:
				s.links[name] = archiveName(header.Linkname)
			}
		}
		if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, tar.ErrHeader) {
			return api.Errorf(api.Invalid, "the archive is cut short or damaged: %w", err).WithHint("Fetch or save the image again.")
		}
		if err != nil {
			return err
		}
	}
	return api.Errorf(api.Exhausted, "the archive has more than %d files", maxArchiveFiles)
}

func (s *saved) file(name string) (v1.Descriptor, error) {
	name = archiveName(name)
	if target, ok := s.links[name]; ok {
		name = target
	}
	blob, ok := s.files[name]
	if !ok {
		return blob, api.Errorf(api.Invalid, "the archive has no file %.200q", name).WithHint("Fetch or save the image again.")
	}
	return blob, nil
}

func (s *saved) decode(name string, into any) error {
	blob, err := s.file(name)
	if err != nil {
		return err
	}
	raw, err := s.readJSON(blob.Digest)
	if err == nil {
		if err = json.Unmarshal(raw, into); err != nil {
			return api.Errorf(api.Invalid, "the archive's %s is damaged: %w", name, err)
		}
	}
	return err
}

// dockerEntry is one image in the manifest.json of `docker save`.
type dockerEntry struct {
	Config   string
	RepoTags []string
	Layers   []string
}

func (s *saved) dockerImages() (images []savedImage, err error) {
	var entries []dockerEntry
	if err := s.decode("manifest.json", &entries); err != nil {
		return nil, err
	}
	if err := checkImageCount(len(entries)); err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if err := checkLayerCount(len(entry.Layers)); err != nil {
			return nil, err
		}
		manifest := &v1.Manifest{Layers: make([]v1.Descriptor, len(entry.Layers))}
		manifest.Config, err = s.file(entry.Config)
		for i := 0; err == nil && i < len(entry.Layers); i++ {
			manifest.Layers[i], err = s.layer(entry.Layers[i])
		}
		if err != nil {
			return nil, err
		}
		raw, err := json.Marshal(asOCI(manifest))
		if err := errors.Join(err, s.admit(len(raw))); err != nil {
			return nil, err
		}
		images = append(images, savedImage{raw, entry.RepoTags})
	}
	return images, nil
}

func (s *saved) layer(name string) (v1.Descriptor, error) {
	blob, err := s.file(name)
	if err != nil {
		return blob, err
	}
	file, err := s.openBlob(blob.Digest)
	if err != nil {
		return blob, err
	}
	defer file.Close()
	plain, mediaType, err := decompress(file)
	if err != nil {
		return blob, err
	}
	blob.MediaType = mediaType
	return blob, plain.Close()
}

func (s *saved) ociImages() (images []savedImage, err error) {
	var top v1.IndexManifest
	if err := s.decode("index.json", &top); err != nil {
		return nil, err
	}
	if err := checkImageCount(len(top.Manifests)); err != nil {
		return nil, err
	}
	for _, entry := range top.Manifests {
		// Signatures and attestations are listed like images.
		if !mayBeImage(entry) || !Runs(entry.Platform) || entry.Annotations["io.containerd.manifest.subject"] != "" {
			continue
		}
		raw, err := ChooseManifest(entry, func(blob v1.Descriptor) ([]byte, error) {
			raw, err := s.readJSON(blob.Digest)
			return raw, errors.Join(err, s.admit(len(raw)))
		})
		if err != nil {
			return nil, err
		}
		image := savedImage{manifest: raw}
		// OCI's annotation is often a bare tag, which names nothing by itself.
		for _, name := range []string{entry.Annotations[nameAnnotation], entry.Annotations[ociRefAnnotation]} {
			if strings.ContainsAny(name, ":/") {
				image.names = append(image.names, name)
			}
		}
		images = append(images, image)
	}
	if len(images) == 0 && len(top.Manifests) > 0 {
		_, err = choosePlatform(top.Manifests)
	}
	return images, err
}
