package wire

import (
	"io"
	"slices"
)

// DataWriter sends what is written to it as Data frames.
type DataWriter struct{ Conn *Conn }

func (w DataWriter) Write(data []byte) (int, error) {
	sent := 0
	for chunk := range slices.Chunk(data, ChunkSize) {
		if err := w.Conn.Send(TypeData, chunk); err != nil {
			return sent, err
		}
		sent += len(chunk)
	}
	return sent, nil
}

// DataReader reads Data frames. It gives io.EOF only after an End frame, so a
// stream that was cut short is never taken for a whole one.
type DataReader struct {
	Conn *Conn

	unread []byte
	err    error
}

func (r *DataReader) Read(into []byte) (int, error) {
	for len(r.unread) == 0 && r.err == nil {
		frame, err := r.Conn.Receive()
		switch {
		case err != nil:
			r.err = err
		case frame.Type == TypeData:
			r.unread = frame.Payload
		case frame.Type == TypeEnd:
			r.err = io.EOF
		default:
			r.err = frame.Unexpected()
		}
	}
	n := copy(into, r.unread)
	r.unread = r.unread[n:]
	if n > 0 {
		return n, nil
	}
	return 0, r.err
}
