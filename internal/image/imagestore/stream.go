//go:build linux

package imagestore

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image/layertar"
)

const (
	chunkSize   = 256 << 10
	chunksAhead = 8
	// maxZstdWindow is what zstd itself accepts by default.
	maxZstdWindow = 128 << 20
)

// decompress goes by the first bytes, since media types are often wrong. It
// returns the right one. Close does not close packed.
func decompress(packed io.Reader) (io.ReadCloser, types.MediaType, error) {
	in := bufio.NewReaderSize(packed, 64<<10)
	magic, _ := in.Peek(6) // a failure comes again with the next read
	has := func(prefix string) bool { return bytes.HasPrefix(magic, []byte(prefix)) }
	switch {
	case has("\x1f\x8b"):
		plain, err := gzip.NewReader(in)
		if err != nil {
			return nil, "", api.Errorf(api.Invalid, "the gzip data is damaged: %w", err)
		}
		return plain, types.OCILayer, nil
	case has("\x28\xb5\x2f\xfd"), len(magic) > 3 && magic[0]&0xf0 == 0x50 && string(magic[1:4]) == "\x2a\x4d\x18":
		plain, err := zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, "", err
		}
		return plain.IOReadCloser(), types.OCILayerZStd, nil
	case has("\xfd7zXZ\x00"), has("BZh9"):
		return nil, "", api.Errorf(api.Unsupported, "only gzip and zstd can be read, not xz or bzip2").
			WithHint("Unpack it on the way in: xz -dc FILE | paddock image import - -t NAME")
	}
	return io.NopCloser(in), types.OCIUncompressedLayer, nil
}

// aheadReader reads its source in a goroutine of its own, so that unzipping and
// hashing overlap with the writing of files.
type aheadReader struct {
	full, free chan []byte
	stop       context.CancelFunc
	err        error // set before full is closed
	chunk      []byte
	unread     []byte
}

// readAhead fails when ctx ends, or after limit bytes.
func readAhead(ctx context.Context, source io.Reader, limit int64) *aheadReader {
	ctx, stop := context.WithCancel(ctx)
	r := &aheadReader{full: make(chan []byte, chunksAhead), free: make(chan []byte, chunksAhead), stop: stop}
	for range chunksAhead {
		r.free <- nil
	}
	go func() {
		defer close(r.full)
		for r.err == nil {
			select {
			case <-ctx.Done():
				r.err = ctx.Err()
			case chunk := <-r.free:
				chunk, r.err = fill(source, chunk)
				if limit -= int64(len(chunk)); limit < 0 {
					r.err = layertar.ErrTooLarge
				}
				r.full <- chunk
			}
		}
	}()
	return r
}

// fill is io.ReadFull, except that it keeps a source's own io.ErrUnexpectedEOF apart from its end.
func fill(source io.Reader, chunk []byte) (_ []byte, err error) {
	if chunk == nil {
		chunk = make([]byte, chunkSize)
	}
	chunk, length := chunk[:chunkSize], 0
	for length < chunkSize && err == nil {
		var n int
		n, err = source.Read(chunk[length:])
		length += n
	}
	return chunk[:length], err
}

func (r *aheadReader) Read(into []byte) (int, error) {
	for len(r.unread) == 0 {
		if r.chunk != nil {
			r.free <- r.chunk
		}
		if r.chunk = <-r.full; r.chunk == nil {
			return 0, r.err
		}
		r.unread = r.chunk
	}
	n := copy(into, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}

// Close returns once the source is no longer in use.
func (r *aheadReader) Close() {
	r.stop()
	for open := true; open; {
		_, open = <-r.full
	}
}

// produce returns what write writes. Close waits for write to end.
func produce(write func(io.Writer) error) io.ReadCloser {
	reader, writer := io.Pipe()
	p := &produced{PipeReader: reader}
	p.writing.Go(func() {
		buffered := bufio.NewWriterSize(writer, chunkSize)
		err := write(buffered)
		if err == nil {
			err = buffered.Flush()
		}
		writer.CloseWithError(err)
	})
	return p
}

type produced struct {
	*io.PipeReader
	writing sync.WaitGroup
}

func (p *produced) Close() error {
	defer p.writing.Wait()
	return p.CloseWithError(errors.New("the reader has gone"))
}

// Meter counts the bytes of one step, and reports them. It is safe for concurrent use.
type Meter struct {
	mu     sync.Mutex
	state  api.ImageProgress
	report func(api.ImageProgress)
}

// NewMeter starts a step that goes through the blobs. Report may be nil.
func NewMeter(step string, blobs []v1.Descriptor, report func(api.ImageProgress)) *Meter {
	m := &Meter{state: api.ImageProgress{Step: step}, report: report}
	for _, blob := range blobs {
		m.state.TotalBytes += blob.Size
	}
	m.Add(0)
	return m
}

// Add counts bytes, or takes them back.
func (m *Meter) Add(bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.state.Bytes += bytes; m.report != nil {
		m.report(m.state)
	}
}

func (m *Meter) Write(data []byte) (int, error) {
	m.Add(int64(len(data)))
	return len(data), nil
}
