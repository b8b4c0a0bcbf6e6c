package bucket

import (
	"context"
	"fmt"
	"io"
	"sync"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"
)

// A stream is stored as numbered objects, and not as one of many parts. So each can be
// checked while the next are sent, and an upload that is cut short leaves nothing hidden.
const (
	partBytes     = 8 << 20
	partsInFlight = 4
)

type partBuffer [partBytes + sealedOverhead]byte

var buffers = sync.Pool{New: func() any { return new(partBuffer) }}

// Stream is what a reader must know of an upload.
type Stream struct {
	Parts int   `json:"parts"`
	Bytes int64 `json:"bytes"`
}

func partKey(key string, number int) string { return fmt.Sprintf("%s/%06d", key, number) }

// Upload stores all that write produces, below key + "/". After a failure, the caller deletes that.
func (b *Bucket) Upload(ctx context.Context, key string, write func(io.Writer) error) (Stream, error) {
	u := &uploader{bucket: b, key: key, part: buffers.Get().(*partBuffer)}
	u.group, u.ctx = errgroup.WithContext(ctx)
	u.group.SetLimit(partsInFlight)
	err := write(u)
	if err == nil && u.filled > 0 {
		u.send()
	}
	if failure := u.group.Wait(); failure != nil {
		err = failure
	}
	return u.sent, err
}

type uploader struct {
	bucket *Bucket
	key    string
	ctx    context.Context
	group  *errgroup.Group
	part   *partBuffer
	filled int
	sent   Stream
}

func (u *uploader) Write(data []byte) (written int, _ error) {
	for written < len(data) && u.ctx.Err() == nil {
		n := copy(u.part[u.filled:partBytes], data[written:])
		if written, u.filled = written+n, u.filled+n; u.filled == partBytes {
			u.send()
		}
	}
	return written, u.ctx.Err()
}

func (u *uploader) send() {
	key, part, size := partKey(u.key, u.sent.Parts), u.part, u.filled
	u.group.Go(func() error {
		sealed := buffers.Get().(*partBuffer)
		err := u.bucket.put(u.ctx, key, u.bucket.sealer.seal(sealed[:], key, part[:size]), minio.PutObjectOptions{})
		if err == nil { // a request that failed may still be reading them
			buffers.Put(part)
			buffers.Put(sealed)
		}
		return err
	})
	u.sent.Parts, u.sent.Bytes = u.sent.Parts+1, u.sent.Bytes+int64(size)
	u.part, u.filled = buffers.Get().(*partBuffer), 0
}

// Download passes read what Upload stored. If the bucket fails, that is the error, whatever read made of it.
func (b *Bucket) Download(ctx context.Context, key string, stream Stream, read func(io.Reader) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	d := &downloader{bucket: b, key: key, ctx: ctx, parts: stream.Parts}
	err := read(d)
	if d.failure != nil {
		return d.failure
	}
	return err
}

type fetched struct {
	buffer *partBuffer
	data   []byte
	err    error
}

type downloader struct {
	bucket       *Bucket
	key          string
	ctx          context.Context
	parts, asked int
	ahead        []chan fetched
	current      fetched
	failure      error
}

func (d *downloader) Read(into []byte) (int, error) {
	for len(d.current.data) == 0 {
		if d.failure != nil {
			return 0, d.failure
		}
		if d.current.buffer != nil {
			buffers.Put(d.current.buffer)
			d.current.buffer = nil
		}
		if d.askAhead(); len(d.ahead) == 0 {
			return 0, io.EOF
		}
		d.current, d.ahead = <-d.ahead[0], d.ahead[1:]
		d.failure = d.current.err
	}
	n := copy(into, d.current.data)
	d.current.data = d.current.data[n:]
	return n, nil
}

func (d *downloader) askAhead() {
	for ; len(d.ahead) < partsInFlight && d.asked < d.parts; d.asked++ {
		key, result := partKey(d.key, d.asked), make(chan fetched, 1)
		d.ahead = append(d.ahead, result)
		go func() {
			buffer := buffers.Get().(*partBuffer)
			data, err := d.bucket.get(d.ctx, key, buffer[:])
			result <- fetched{buffer, data, err}
		}()
	}
}
