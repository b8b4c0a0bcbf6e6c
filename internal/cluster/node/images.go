//go:build linux

package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"
	"sync"

	"golang.org/x/sync/singleflight"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/bucket"
	"github.com/paddock-sandbox/paddock/internal/e2b"
	"github.com/paddock-sandbox/paddock/internal/image/imagestore"
)

// The bucket holds images and snapshots, and shared values name them. The operator's images go to
// every node at once. A team's templates and snapshots go to a node when it is to start one.
const (
	sharedPrefix   = "stored/"
	imagePrefix    = "image/"    // its value is a digest
	snapshotPrefix = "snapshot/" // its value is a sharedSnapshot
)

type sharedSnapshot struct {
	Image  string        `json:"image"`
	Stream bucket.Stream `json:"stream"`
}

type images struct {
	// syncing is held for a round of syncImages, and guards the state's Images.
	syncing sync.Mutex
	fetches singleflight.Group

	mu     sync.Mutex
	shared map[string][]byte // by key; nil once withdrawn, until this node has removed its copy
}

func isTeams(imageName string) bool { return strings.HasPrefix(imageName, e2b.ImagePrefix) }

func keyOf(name string, snapshot bool) string {
	if snapshot {
		return snapshotPrefix + name
	}
	normal, _ := imagestore.NormalName(name) // a bad name is no image's
	return imagePrefix + normal
}

func (n *Node) followImage(_ context.Context, key string, value []byte) error {
	n.images.mu.Lock()
	defer n.images.mu.Unlock()
	n.images.shared[key] = value
	return nil
}

func (n *Node) sharedValue(key string) []byte {
	n.images.mu.Lock()
	defer n.images.mu.Unlock()
	return n.images.shared[key]
}

func (n *Node) putShared(ctx context.Context, key string, value []byte) error {
	return n.Change(ctx, sharedPrefix+key, func([]byte) ([]byte, error) { return value, nil })
}

// HasImage reports whether any node has given an image that name.
func (n *Node) HasImage(name string) bool { return n.sharedValue(keyOf(name, false)) != nil }

// ShareImage lets all nodes have one of this node's images, by its name.
func (n *Node) ShareImage(ctx context.Context, name string) error {
	digest, err := n.sandboxes.PublishImage(ctx, name)
	if err != nil {
		return err
	}
	return n.putShared(ctx, keyOf(name, false), []byte(digest))
}

func snapshotObject(name string) string { return "snapshots/" + name }

// ShareSnapshot is ShareImage for a snapshot.
func (n *Node) ShareSnapshot(ctx context.Context, name, imageDigest string) (err error) {
	shared := sharedSnapshot{}
	if shared.Image, err = n.sandboxes.PublishImage(ctx, imageDigest); err != nil {
		return err
	}
	shared.Stream, err = n.sandboxes.Bucket.Upload(ctx, snapshotObject(name), func(to io.Writer) error {
		return n.sandboxes.ExportSnapshot(ctx, name, false, to)
	})
	value, _ := json.Marshal(shared) // these are plain values
	if err != nil {
		return err
	}
	return n.putShared(ctx, keyOf(name, true), value)
}

// Withdraw has all nodes remove their copies. An image stays in the bucket, where archives may need it.
func (n *Node) Withdraw(ctx context.Context, name string, snapshot bool) error {
	if key := keyOf(name, snapshot); n.sharedValue(key) != nil {
		if err := n.putShared(ctx, key, nil); err != nil {
			return err
		}
	}
	if !snapshot {
		return nil
	}
	return n.sandboxes.Bucket.DeleteAll(ctx, snapshotObject(name)+"/")
}

// Provide fetches what the cluster has by that name, if anything. The download goes on if the caller leaves.
func (n *Node) Provide(ctx context.Context, name string, snapshot bool) error {
	key := keyOf(name, snapshot)
	value := n.sharedValue(key)
	if value == nil {
		return nil
	}
	fetched := n.images.fetches.DoChan(key+" "+string(value), func() (any, error) {
		if snapshot {
			return nil, n.fetchSnapshot(n.alive, name, value)
		}
		img, err := n.sandboxes.FetchImage(n.alive, string(value))
		if err != nil {
			return nil, err
		}
		defer img.Release()
		return nil, n.sandboxes.Images.Tag(img.Digest, name)
	})
	select {
	case result := <-fetched:
		return result.Err
	case <-ctx.Done():
		return api.Errorf(api.Unavailable, "the template is being fetched from the bucket").WithHint("Try again in a minute.")
	}
}

func (n *Node) fetchSnapshot(ctx context.Context, name string, value []byte) error {
	if _, err := n.sandboxes.InspectSnapshot(name); err == nil {
		return nil
	}
	var shared sharedSnapshot
	if err := json.Unmarshal(value, &shared); err != nil {
		return err
	}
	img, err := n.sandboxes.FetchImage(ctx, shared.Image)
	if err != nil {
		return err
	}
	defer img.Release()
	return n.sandboxes.Bucket.Download(ctx, snapshotObject(name), shared.Stream, func(from io.Reader) error {
		_, err := n.sandboxes.ImportSnapshot(ctx, api.ImportSnapshotRequest{Name: name}, from)
		return err
	})
}

// syncImages takes the operator's changes on this node to the cluster, and the cluster's to this node.
func (n *Node) syncImages(ctx context.Context) error {
	n.images.syncing.Lock()
	defer n.images.syncing.Unlock()
	n.images.mu.Lock()
	shared := maps.Clone(n.images.shared)
	n.images.mu.Unlock()
	here, agreed := n.sandboxes.Images.Names(), maps.Clone(n.state.Images)
	names := maps.Clone(agreed)
	maps.Copy(names, here)
	var errs []error
	for key, value := range shared {
		if name, isImage := strings.CutPrefix(key, imagePrefix); isImage && !isTeams(name) {
			names[name] = ""
		} else if value == nil {
			errs = append(errs, n.removeWithdrawn(ctx, key, here))
		}
	}
	for name := range names {
		if digest, known := shared[imagePrefix+name]; !isTeams(name) {
			if err := n.syncImage(ctx, name, here[name], string(digest), known); err != nil {
				errs = append(errs, fmt.Errorf("image %s: %w", name, err))
			}
		}
	}
	if !maps.Equal(agreed, n.state.Images) {
		errs = append(errs, n.state.save())
	}
	return errors.Join(errs...)
}

// syncImage tells which side has changed by the digest on which they last agreed. Empty means no image.
func (n *Node) syncImage(ctx context.Context, name, here, there string, known bool) (err error) {
	changedHere, outcome := here != n.state.Images[name] || !known, here
	switch {
	case here == there:
	case changedHere && here == "":
		err = n.Withdraw(ctx, name, false)
	case changedHere:
		err = n.ShareImage(ctx, name)
	case there == "":
		outcome, err = there, n.removeImage(ctx, name)
	default:
		outcome, err = there, n.Provide(ctx, name, false)
	}
	if err == nil {
		if n.state.Images[name] = outcome; outcome == "" {
			delete(n.state.Images, name)
		}
	}
	return err
}

func (n *Node) removeWithdrawn(ctx context.Context, key string, here map[string]string) (err error) {
	if name, ok := strings.CutPrefix(key, snapshotPrefix); ok {
		err = n.sandboxes.RemoveSnapshot(ctx, name)
	} else if name := strings.TrimPrefix(key, imagePrefix); here[name] != "" {
		err = n.removeImage(ctx, name)
	}
	if err != nil && !api.IsKind(err, api.NotFound) {
		return err
	}
	n.images.mu.Lock()
	defer n.images.mu.Unlock()
	delete(n.images.shared, key) // a team's names are never used again
	return nil
}

func (n *Node) removeImage(ctx context.Context, name string) error {
	defer n.sandboxes.SweepTemplates(ctx)
	if err := n.sandboxes.Images.Remove(name); !api.IsKind(err, api.Conflict) {
		return err
	}
	return n.sandboxes.Images.Untag(name)
}
