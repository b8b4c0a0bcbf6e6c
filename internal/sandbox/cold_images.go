//go:build linux

package sandbox

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/bucket"
	"github.com/paddock-sandbox/paddock/internal/image/imagestore"
	"github.com/paddock-sandbox/paddock/internal/saved"
)

const (
	publishedName    = "/index.json"
	publishedVersion = 1
)

// published says where the parts are of something that is named by its content.
// Two hosts may upload it at once, so each upload has a place of its own.
type published struct {
	Version int           `json:"version"`
	Upload  string        `json:"upload"`
	Stream  bucket.Stream `json:"stream"`
}

// publishOnce lets callers take turns, since a drain archives many sandboxes of one image together.
func (m *Manager) publishOnce(ctx context.Context, key string, write func(io.Writer) error) (err error) {
	found, _ := m.publishing.LoadOrStore(key, semaphore.NewWeighted(1))
	turn := found.(*semaphore.Weighted)
	if err := turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer turn.Release(1)
	if _, err := m.Bucket.Get(ctx, key+publishedName); !api.IsKind(err, api.NotFound) {
		return err
	}
	entry := published{Version: publishedVersion, Upload: saved.NewID()}
	parts := key + "/" + entry.Upload
	discard := func() { _ = m.Bucket.DeleteAll(m.open, parts+"/") } // they only take up room
	if entry.Stream, err = m.Bucket.Upload(ctx, parts, write); err != nil {
		go discard()
		return err
	}
	ours, _ := json.Marshal(entry) // numbers and strings always marshal
	switch err := m.Bucket.PutNew(ctx, key+publishedName, ours); {
	case api.IsKind(err, api.Unsupported):
		return nil // it was written, and any host's index will do
	case !api.IsKind(err, api.Conflict):
		return err
	}
	// Another host was first, unless it is the answer to our own write that was lost.
	first, err := m.Bucket.Get(ctx, key+publishedName)
	if err == nil && !bytes.Equal(first, ours) {
		discard()
	}
	return err
}

func (m *Manager) fetchPublished(ctx context.Context, key string, read func(io.Reader) error) error {
	data, err := m.Bucket.Get(ctx, key+publishedName)
	if err != nil {
		return err
	}
	var entry published
	if err := json.Unmarshal(data, &entry); err != nil || entry.Version != publishedVersion || !validID.MatchString(entry.Upload) {
		return api.Errorf(api.Unsupported, "%s in the bucket is damaged, or a newer Paddock wrote it", key)
	}
	return m.Bucket.Download(ctx, key+"/"+entry.Upload, entry.Stream, read)
}

func imageKey(digest string) string { return "images/" + strings.TrimPrefix(digest, "sha256:") }

// PublishImage puts a stored image in the bucket, unless it is there.
func (m *Manager) PublishImage(ctx context.Context, ref string) (digest string, err error) {
	if err := m.needBucket(); err != nil {
		return "", err
	}
	img, err := m.Images.Get(ref)
	if err != nil {
		return "", err
	}
	defer img.Release()
	return img.Digest, m.publishOnce(ctx, imageKey(img.Digest), img.Send)
}

// FetchImage returns an image, for the caller to release. One that is not here comes from the bucket, with no name.
func (m *Manager) FetchImage(ctx context.Context, digest string) (*imagestore.Image, error) {
	img, err := m.Images.Get(digest)
	if !api.IsKind(err, api.NotFound) || m.Bucket == nil || !fullDigest.MatchString(digest) {
		return img, err
	}
	err = m.fetchPublished(ctx, imageKey(digest), func(from io.Reader) (err error) {
		img, err = m.Images.Receive(ctx, from, digest)
		return err
	})
	return img, err
}
