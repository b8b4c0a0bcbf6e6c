// Package tail keeps the end of a stream that may be endless.
package tail

import "sync"

// Buffer keeps the last Limit bytes written to it. It is safe for concurrent use.
type Buffer struct {
	Limit int

	mu    sync.Mutex
	data  []byte
	total int64
}

func (b *Buffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.total += int64(len(data))
	b.data = append(b.data, data[max(len(data)-b.Limit, 0):]...)
	if len(b.data) > 2*b.Limit {
		b.data = append(b.data[:0], b.data[len(b.data)-b.Limit:]...)
	}
	return len(data), nil
}

// Skip notes a gap in the stream. What came before it is no longer the end.
func (b *Buffer) Skip(size int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.data, b.total = b.data[:0], b.total+size
}

// Read returns what is kept, and how many bytes came before it.
func (b *Buffer) Read() (kept string, dropped int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	kept = string(b.data[max(len(b.data)-b.Limit, 0):])
	return kept, b.total - int64(len(kept))
}
