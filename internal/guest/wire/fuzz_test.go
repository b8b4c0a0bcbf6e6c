package wire

import (
	"bytes"
	"errors"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

// recorded is a connection that reads from a buffer, and writes to it.
type recorded struct {
	net.Conn
	data *bytes.Buffer
}

func (r recorded) Read(into []byte) (int, error)  { return r.data.Read(into) }
func (r recorded) Write(data []byte) (int, error) { return r.data.Write(data) }

func FuzzFrames(f *testing.F) {
	f.Add([]byte("\x04\x00\x00\x00\x02hi\x05\x00\x00\x00\x00"))
	f.Add([]byte("\x03\x00\x00\x00\x22" + `{"kind":"unavailable","hint":"do"}` + "\x12\x00\x00\x00\x08\xff1234567\x04\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, stream []byte) {
		var written, carried bytes.Buffer
		in, out := NewConn(recorded{data: bytes.NewBuffer(stream)}), NewConn(recorded{data: &written})
		frame, err := in.Receive()
		for ; err == nil; frame, err = in.Receive() {
			told := api.AsError(frame.Unexpected())
			if number, _ := frame.Number(); number < 0 || told.Hint != "" || told.Kind == api.Unavailable || strings.Contains(told.Message, "\n") {
				t.Fatalf("a guest has told %d, and %#v", number, told)
			}
			if frame.Type == TypeData {
				carried.Write(frame.Payload)
			}
			_ = out.Send(frame.Type, frame.Payload) // a buffer takes all
		}
		if !errors.Is(err, io.ErrUnexpectedEOF) && !errors.Is(err, ErrProtocol) || !bytes.HasPrefix(stream, written.Bytes()) {
			t.Fatalf("the frames make %q, and end with %v", &written, err)
		}
		tunnelled, err := io.ReadAll(NewConn(recorded{data: bytes.NewBuffer(stream)}).Tunnel())
		if err == nil && !bytes.HasPrefix(carried.Bytes(), tunnelled) {
			t.Fatalf("a tunnel carries %q, and the frames %q", tunnelled, &carried)
		}
	})
}
