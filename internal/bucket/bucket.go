// Package bucket keeps objects in an S3-compatible bucket. A write returns only once
// the object has been read back and compared. With a key, every object is encrypted.
package bucket

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
)

const (
	// maxObjectBytes bounds what a server can make a reader hold.
	maxObjectBytes = 32 << 20
	callTimeout    = 5 * time.Minute
	attempts       = 4
	racePause      = 100 * time.Millisecond
)

// Bucket is one prefix of a bucket. It is safe for concurrent use.
type Bucket struct {
	client       minio.Core
	name, prefix string
	sealer       sealer
	// conditional is set once the server has been seen to refuse a PutNew.
	conditional atomic.Bool
}

// FromSettings returns the configured bucket, or nil if there is none. It makes no call.
func FromSettings(settings config.Settings) (*Bucket, error) {
	if !settings.Has(config.Bucket) {
		return nil, nil
	}
	if settings.Has(config.BucketAccessKey) != settings.Has(config.BucketSecretKey) {
		return nil, api.Errorf(api.Invalid, "bucket-access-key and bucket-secret-key go together").WithHint("Set both in daemon.toml, or neither.")
	}
	endpoint, err := url.Parse(settings.Get(config.BucketEndpoint))
	if err != nil {
		return nil, err
	}
	keys := credentials.NewChainCredentials([]credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}})
	if settings.Has(config.BucketAccessKey) {
		keys = credentials.NewStaticV4(settings.Get(config.BucketAccessKey), settings.Get(config.BucketSecretKey), "")
	}
	client, err := minio.New(endpoint.Host, &minio.Options{
		Creds: keys, Secure: endpoint.Scheme == "https", Region: settings.Get(config.BucketRegion), MaxRetries: attempts,
	})
	if err != nil {
		return nil, api.Errorf(api.Invalid, "bucket-endpoint: %w", err)
	}
	b := &Bucket{client: minio.Core{Client: client}}
	b.name, b.prefix, _ = strings.Cut(strings.TrimPrefix(settings.Get(config.Bucket), "s3://")+"/", "/")
	if settings.Has(config.BucketEncryptionKey) {
		b.sealer, err = loadSealer(settings.Get(config.BucketEncryptionKey))
	}
	return b, err
}

func (b *Bucket) String() string { return strings.TrimSuffix("s3://"+b.name+"/"+b.prefix, "/") }

// Put stores a small object.
func (b *Bucket) Put(ctx context.Context, key string, data []byte) error {
	return b.put(ctx, key, b.sealer.seal(nil, key, data), minio.PutObjectOptions{})
}

// PutNew is Put for an object that must not exist. Otherwise it fails as api.Conflict,
// also when the object is that of an earlier attempt whose answer was lost.
func (b *Bucket) PutNew(ctx context.Context, key string, data []byte) error {
	var options minio.PutObjectOptions
	options.SetMatchETagExcept("*")
	stored := b.sealer.seal(nil, key, data)
	if err := b.put(ctx, key, stored, options); err != nil || b.conditional.Load() {
		return err
	}
	// Some servers ignore the condition in silence, and would tell two hosts that each was first.
	switch err := b.put(ctx, key, stored, options); {
	case err == nil:
		return api.Errorf(api.Unsupported, "the server of %s ignores If-None-Match, so two hosts could wake one sandbox", b).
			WithHint("Use a server, or a version of it, that has conditional writes.")
	case !api.IsKind(err, api.Conflict):
		return err
	}
	b.conditional.Store(true)
	return nil
}

func (b *Bucket) put(ctx context.Context, key string, stored []byte, options minio.PutObjectOptions) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	options.DisableContentSha256 = true // the reading back checks more
	if err := b.send(ctx, key, stored, options); err != nil {
		return b.describe(key, err)
	}
	body, _, _, err := b.client.GetObject(ctx, b.name, b.prefix+key, minio.GetObjectOptions{})
	if err == nil {
		defer body.Close()
		expected := expectation(stored)
		if _, err = io.Copy(&expected, body); err == nil && len(expected) > 0 {
			err = errDiffers
		}
	}
	return b.describe(key, err)
}

// send tries again when a conditional write has met another write, which S3 asks for and the library does not do.
func (b *Bucket) send(ctx context.Context, key string, stored []byte, options minio.PutObjectOptions) error {
	for attempt := 1; ; attempt++ {
		_, err := b.client.PutObject(ctx, b.name, b.prefix+key, bytes.NewReader(stored), int64(len(stored)), "", "", options)
		if minio.ToErrorResponse(err).Code != "ConditionalRequestConflict" || attempt == attempts {
			return err
		}
		time.Sleep(time.Duration(attempt) * racePause)
	}
}

var errDiffers = errors.New("what it gave back is not what was sent")

// expectation takes the bytes that it holds, and no others.
type expectation []byte

func (e *expectation) Write(data []byte) (int, error) {
	rest, same := bytes.CutPrefix(*e, data)
	if !same {
		return 0, errDiffers
	}
	*e = rest
	return len(data), nil
}

// Get returns what Put stored, or fails as api.NotFound.
func (b *Bucket) Get(ctx context.Context, key string) ([]byte, error) { return b.get(ctx, key, nil) }

// get reads into buffer if that is large enough.
func (b *Bucket) get(ctx context.Context, key string, buffer []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for attempt := 1; ; attempt++ {
		body, info, _, err := b.client.GetObject(ctx, b.name, b.prefix+key, minio.GetObjectOptions{})
		if err != nil {
			return nil, b.describe(key, err)
		}
		if info.Size < 0 || info.Size > maxObjectBytes {
			return nil, errors.Join(api.Errorf(api.Invalid, "%s/%s has a size that Paddock never writes", b, key), body.Close())
		}
		if int64(cap(buffer)) < info.Size {
			buffer = make([]byte, info.Size)
		}
		_, err = io.ReadFull(body, buffer[:info.Size])
		if _ = body.Close(); err == nil {
			return b.sealer.open(key, buffer[:info.Size])
		}
		if attempt == attempts { // the library tries a request again, but not a body that is cut
			return nil, b.describe(key, err)
		}
	}
}

// List returns the keys that begin with prefix, in order.
func (b *Bucket) List(ctx context.Context, prefix string) (keys []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: b.prefix + prefix, Recursive: true}) {
		if object.Err != nil {
			return nil, b.describe(prefix, object.Err)
		}
		keys = append(keys, strings.TrimPrefix(object.Key, b.prefix))
	}
	return keys, b.describe(prefix, ctx.Err())
}

// Delete removes an object, if it is there.
func (b *Bucket) Delete(ctx context.Context, key string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := b.describe(key, b.client.RemoveObject(ctx, b.name, b.prefix+key, minio.RemoveObjectOptions{}))
	if api.IsKind(err, api.NotFound) {
		return nil
	}
	return err
}

// DeleteAll removes the objects whose keys begin with prefix.
func (b *Bucket) DeleteAll(ctx context.Context, prefix string) error {
	keys, err := b.List(ctx, prefix)
	for i := 0; err == nil && i < len(keys); i++ {
		err = b.Delete(ctx, keys[i])
	}
	return err
}

func (b *Bucket) describe(key string, err error) error {
	const fix = "Correct it in daemon.toml, and run `paddock daemon stop`; sandboxes go on."
	switch reply := minio.ToErrorResponse(err); {
	case err == nil || errors.Is(err, context.Canceled):
		return err
	case reply.Code == minio.NoSuchKey:
		return api.Errorf(api.NotFound, "%s has no object %s", b, key)
	case reply.Code == minio.NoSuchBucket:
		return api.Errorf(api.Invalid, "%s has no bucket %q", b.client.EndpointURL().Host, b.name).WithHint("Make the bucket, or check its name. " + fix)
	case reply.StatusCode == http.StatusPreconditionFailed:
		return api.Errorf(api.Conflict, "%s already has %s", b, key)
	case reply.StatusCode == http.StatusForbidden || reply.StatusCode == http.StatusUnauthorized:
		return api.Errorf(api.Denied, "%s refused access: %.300s", b, err).WithHint("Check bucket-access-key, bucket-secret-key and bucket-region. " + fix)
	}
	return api.Errorf(api.Unavailable, "the bucket %s failed: %.300s", b, err).WithHint("Try again when it is back.")
}
