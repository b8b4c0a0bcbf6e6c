package patch

import (
	"bufio"
	"compress/zlib"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	base85Digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
	// lineLengths holds the letter that starts a line of 1 to 52 bytes.
	lineLengths = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
)

// binary writes the new content, and then the old, with which git reverses a patch.
func (w writer) binary(ctx context.Context, change api.Change) error {
	fmt.Fprintln(w, "GIT binary patch")
	lines := &base85Lines{out: w.Writer}
	deflate, err := zlib.NewWriterLevel(lines, zlib.BestSpeed)
	if err != nil {
		return err
	}
	for _, version := range []*api.FileVersion{change.New, change.Old} {
		deflate.Reset(lines)
		if version == nil {
			fmt.Fprintln(w, "literal 0")
		} else {
			fmt.Fprintln(w, "literal", version.Size)
			err = w.copyVersion(ctx, deflate, version)
		}
		if err := errors.Join(err, deflate.Close(), lines.flush()); err != nil {
			return err
		}
		fmt.Fprintln(w)
	}
	return nil
}

// base85Lines encodes bytes as the lines of a binary hunk.
type base85Lines struct {
	out     *bufio.Writer
	pending [len(lineLengths)]byte
	n       int
}

func (b *base85Lines) Write(p []byte) (int, error) {
	for done := 0; done < len(p); {
		copied := copy(b.pending[b.n:], p[done:])
		done += copied
		if b.n += copied; b.n == len(b.pending) {
			if err := b.flush(); err != nil {
				return done, err
			}
		}
	}
	return len(p), nil
}

func (b *base85Lines) flush() error {
	if b.n == 0 {
		return nil
	}
	clear(b.pending[b.n:])
	line := append(b.out.AvailableBuffer(), lineLengths[b.n-1])
	for i := 0; i < b.n; i += 4 {
		var digits [5]byte
		for d, value := 4, binary.BigEndian.Uint32(b.pending[i:]); d >= 0; d, value = d-1, value/85 {
			digits[d] = base85Digits[value%85]
		}
		line = append(line, digits[:]...)
	}
	b.n = 0
	_, err := b.out.Write(append(line, '\n'))
	return err
}
