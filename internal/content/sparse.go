package content

import (
	"bytes"
	"os"
)

// minHole is the least run of zeros that is worth a hole.
const minHole = 32 << 10

// SparseWriter appends to a file and leaves holes for zeros, so that a sparse
// file which cost a guest nothing does not fill the host's disk.
type SparseWriter struct {
	File *os.File
	// Offset is where the next write goes. The file must not reach beyond it.
	Offset int64

	endsInHole bool
}

func (w *SparseWriter) Write(p []byte) (n int, err error) {
	n = len(p)
	if w.endsInHole = n >= minHole && p[0] == 0 && bytes.Equal(p[1:], p[:n-1]); !w.endsInHole {
		n, err = w.File.WriteAt(p, w.Offset)
	}
	w.Offset += int64(n)
	return n, err
}

// Rewind drops all that was written beyond offset.
func (w *SparseWriter) Rewind(offset int64) error {
	w.Offset, w.endsInHole = offset, false
	return w.File.Truncate(offset)
}

// Finish gives the file its full length.
func (w *SparseWriter) Finish() error {
	if !w.endsInHole {
		return nil
	}
	return w.Rewind(w.Offset)
}
