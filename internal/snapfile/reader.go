//go:build linux

package snapfile

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"hash"
	"io"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/klauspost/compress/zstd"

	"github.com/paddock-sandbox/paddock/api"
)

// Reader reads a snapshot file, which is hostile. Nothing that it has returned
// or written is known to be whole until Finish has succeeded.
type Reader struct {
	ctx          context.Context
	decompressor *zstd.Decoder
	items        *bufio.Reader
	sum          hash.Hash
	extent       []byte
	limit, spent int64
	checked      []byte
}

// NewReader checks the start of a file. It will take up no more than limit bytes of disk.
func NewReader(ctx context.Context, from io.Reader, limit int64) (*Reader, error) {
	head := make([]byte, len(magic)+4)
	n, err := io.ReadFull(from, head)
	if known := min(n, len(magic)); n == 0 || string(head[:known]) != magic[:known] {
		return nil, api.Errorf(api.Invalid, "this is not a snapshot file").WithHint("Make one with `paddock snapshot export`.")
	}
	if err != nil {
		return nil, describe(err)
	}
	switch version := binary.BigEndian.Uint32(head[len(magic):]); {
	case version == 0:
		return nil, Damaged("it has no version")
	case version > Version:
		return nil, api.Errorf(api.Unsupported, "the snapshot file has format %d, and this Paddock knows %d", version, Version).WithHint("Upgrade Paddock.")
	}
	decompressor, err := zstd.NewReader(from, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(windowBytes))
	if err != nil {
		return nil, describe(err)
	}
	return &Reader{
		ctx: ctx, decompressor: decompressor, items: bufio.NewReader(decompressor), sum: sha256.New(),
		extent: make([]byte, extentBytes), limit: limit,
	}, nil
}

// Close frees the reader.
func (r *Reader) Close() { r.decompressor.Close() }

func describe(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return Damaged("it is cut short")
	}
	return Damaged("%w", err)
}

// Finish checks that all that was read is what was written, and that no more follows.
func (r *Reader) Finish() error {
	want, got := r.sum.Sum(nil), make([]byte, sha256.Size)
	if err := r.read(got); err != nil {
		return err
	}
	if !bytes.Equal(got, want) {
		return Damaged("its checksum does not match")
	}
	if _, err := r.items.ReadByte(); err == nil {
		return Damaged("it goes on after its end")
	} else if !errors.Is(err, io.EOF) {
		return describe(err)
	}
	r.checked = want
	return nil
}

// Sum is what Writer.Sum was, once Finish has succeeded.
func (r *Reader) Sum() string { return hex.EncodeToString(r.checked) }

// Charge counts bytes of disk against the limit. The reader's own methods do so by themselves.
func (r *Reader) Charge(size int64) error {
	if r.spent += size; r.spent > r.limit {
		return api.Errorf(api.Exhausted, "the snapshot unpacks to more than %s", humanize.IBytes(uint64(r.limit))).
			WithHint("Nothing was imported. If you trust the file, and the disk has room, raise the limit with --max-size.")
	}
	return nil
}

func (r *Reader) read(into []byte) error {
	_, err := io.ReadFull(r.items, into)
	if r.ctx.Err() != nil {
		return r.ctx.Err()
	}
	if err != nil {
		return describe(err)
	}
	r.sum.Write(into)
	return nil
}

// number reads one of the given width in bytes, which may not exceed most.
func (r *Reader) number(width int, most int64) (int64, error) {
	var field [8]byte
	if err := r.read(field[len(field)-width:]); err != nil {
		return 0, err
	}
	n := binary.BigEndian.Uint64(field[:])
	if n > uint64(most) {
		return 0, Damaged("a size in it is out of range")
	}
	return int64(n), nil
}

// Value reads what Writer.Value wrote, and returns the length of its JSON.
func (r *Reader) Value(into any) (size int64, err error) {
	if size, err = r.number(4, maxValueBytes); err == nil {
		err = r.Charge(size + 1)
	}
	if err != nil {
		return 0, err
	}
	data := make([]byte, size)
	if err := r.read(data); err != nil {
		return 0, err
	}
	if err := json.Unmarshal(data, into); err != nil {
		return 0, Damaged("a record in it cannot be read")
	}
	return size, nil
}

// File reads content into a new file, at a path that the caller has made safe. Its
// holes count against the limit, since the caller may read them.
func (r *Reader) File(path string) (size int64, err error) {
	if err := r.Charge(blockBytes); err != nil {
		return 0, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return 0, describeMaking(err)
	}
	before := r.spent
	if size, err = r.content(file); err == nil {
		err = r.Charge(max(size-(r.spent-before), 0))
	}
	return size, errors.Join(err, file.Close())
}

func (r *Reader) content(file *os.File) (size int64, err error) {
	if size, err = r.number(8, maxFileBytes); err != nil {
		return 0, err
	}
	for end := int64(0); ; {
		length, err := r.number(4, extentBytes)
		if err != nil {
			return 0, err
		}
		if length == 0 && end == size {
			return size, nil
		}
		if length == 0 {
			return size, describeMaking(file.Truncate(size))
		}
		if end, err = r.readExtent(file, length, end, size); err != nil {
			return 0, err
		}
	}
}

func (r *Reader) readExtent(file *os.File, length, earliest, size int64) (end int64, err error) {
	offset, err := r.number(8, size)
	if err != nil {
		return 0, err
	}
	if end = offset + length; offset < earliest || end > size {
		return 0, Damaged("a file's parts are out of order")
	}
	if err := r.Charge(((end-1)/blockBytes - offset/blockBytes + 1) * blockBytes); err != nil {
		return 0, err
	}
	if err := r.read(r.extent[:length]); err != nil {
		return 0, err
	}
	_, err = file.WriteAt(r.extent[:length], offset)
	return end, describeMaking(err)
}
