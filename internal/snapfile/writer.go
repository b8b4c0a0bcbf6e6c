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
	"fmt"
	"hash"
	"io"
	"os"

	"github.com/klauspost/compress/zstd"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/sparse"
)

// Writer writes a snapshot file. One that is not finished has no checksum, and reads as cut short.
type Writer struct {
	ctx        context.Context
	compressor *zstd.Encoder
	sum        hash.Hash
	items      *bufio.Writer
	extent     []byte
}

// NewWriter begins a file. Its methods fail once ctx has ended.
func NewWriter(ctx context.Context, to io.Writer) (*Writer, error) {
	if _, err := to.Write(binary.BigEndian.AppendUint32([]byte(magic), Version)); err != nil {
		return nil, err
	}
	// With no goroutines of its own, an abandoned encoder needs no closing.
	compressor, err := zstd.NewWriter(to, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(windowBytes), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	w := &Writer{ctx: ctx, compressor: compressor, sum: sha256.New(), extent: make([]byte, extentBytes)}
	w.items = bufio.NewWriterSize(io.MultiWriter(w.sum, compressor), extentBytes)
	return w, nil
}

// Finish writes the checksum, and ends the file.
func (w *Writer) Finish() error {
	if err := w.items.Flush(); err != nil {
		return err
	}
	if _, err := w.compressor.Write(w.sum.Sum(nil)); err != nil {
		return err
	}
	return w.compressor.Close()
}

// Sum is the checksum of a finished file, in hex.
func (w *Writer) Sum() string { return hex.EncodeToString(w.sum.Sum(nil)) }

func (w *Writer) write(parts ...[]byte) error {
	for _, part := range parts {
		if _, err := w.items.Write(part); err != nil {
			return err
		}
	}
	return w.ctx.Err()
}

func uint32Bytes(n int) []byte { return binary.BigEndian.AppendUint32(nil, uint32(n)) }

func uint64Bytes(n int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(n)) }

// Value writes a small value as JSON.
func (w *Writer) Value(value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if len(data) > maxValueBytes {
		return api.Errorf(api.Exhausted, "a record of the snapshot is larger than %d MiB", maxValueBytes>>20)
	}
	return w.write(uint32Bytes(len(data)), data)
}

// File writes the content of a file whose path no guest could change.
func (w *Writer) File(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return w.content(file)
}

// content never reads a hole, so a huge sparse file costs nothing.
func (w *Writer) content(file *os.File) error {
	info, err := file.Stat()
	if err == nil {
		err = w.write(uint64Bytes(info.Size()))
	}
	if err == nil {
		err = sparse.Each(int(file.Fd()), info.Size(), func(data sparse.Extent) error { return w.extents(file, data.Start, data.End) })
	}
	if err != nil {
		return err
	}
	return w.write(uint32Bytes(0))
}

func (w *Writer) extents(file *os.File, from, to int64) error {
	for offset := from; offset < to; offset += extentBytes {
		data := w.extent[:min(extentBytes, to-offset)]
		if _, err := file.ReadAt(data, offset); err != nil {
			return fmt.Errorf("reading %q: %w", file.Name(), err)
		}
		if isZeros := data[0] == 0 && bytes.Equal(data[1:], data[:len(data)-1]); isZeros {
			continue
		}
		if err := w.write(uint32Bytes(len(data)), uint64Bytes(offset), data); err != nil {
			return err
		}
	}
	return nil
}
