// Package standin is a guest agent for tests. It runs nothing, and answers badly in a way of the test's choosing.
package standin

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

// Variable, in a sandbox's environment, names the manner of the program in the folder agent.
const Variable = "STANDIN"

// Call is one call of the host, whose request has been read.
type Call struct {
	Conn net.Conn
	Op   wire.Op
	// Budget is how many bytes an endless answer has before it stalls.
	Budget int64
}

// Manners are the ways to answer. The connection stays open after one returns, and is not read.
var Manners = map[string]func(Call){
	"silent":   func(Call) {},
	"stalls":   Call.Agree,
	"hangs-up": func(c Call) { c.Agree(); c.Conn.Close() },
	"babbles":  func(c Call) { _, _ = io.CopyN(c.Conn, rand.NewChaCha8([32]byte{}), c.Budget) },
	"floods":   func(c Call) { c.Agree(); c.repeat(frame(c.streamType(), strings.Repeat("{}", 32<<10))) },
	"idles":    func(c Call) { c.Agree(); c.repeat(bytes.Repeat(frame(c.streamType(), ""), 1<<10)) },
	"drips":    Call.drip,
	"swells":   Call.swell,
	"lies":     Call.lie,
}

// Accept reads a call's request.
func Accept(conn net.Conn, budget int64) (Call, error) {
	var request wire.Request
	first, err := wire.NewConn(conn).Receive()
	if err == nil {
		err = first.Decode(&request)
	}
	return Call{conn, request.Op, budget}, err
}

// Agree sends a first reply that any call takes for a success.
func (c Call) Agree() { c.send(frame(wire.TypeReply, "null")) }

func frame(kind wire.Type, payload string) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{byte(kind)}, uint32(len(payload))), payload...)
}

func (c Call) send(frames ...[]byte) bool {
	_, err := c.Conn.Write(slices.Concat(frames...))
	return err == nil
}

func (c Call) repeat(data []byte) {
	for left := c.Budget; left > 0; left -= int64(len(data)) {
		if _, err := c.Conn.Write(data); err != nil {
			return
		}
	}
}

func (c Call) streamType() wire.Type {
	if slices.Contains([]wire.Op{wire.OpStart, wire.OpAttach, wire.OpStartShared, wire.OpListen}, c.Op) {
		return wire.TypeStdout
	}
	return wire.TypeData
}

// drip keeps a connection alive with a reply that is never complete.
func (c Call) drip() {
	c.send(binary.BigEndian.AppendUint32([]byte{byte(wire.TypeReply)}, wire.MaxPayload))
	for c.send([]byte(" ")) {
		time.Sleep(time.Second)
	}
}

// swell sends the JSON that takes the most memory for its length.
func (c Call) swell() {
	many := func(item string) string { return strings.Repeat(item+",", (wire.MaxPayload-64)/(len(item)+1)) + item }
	switch c.Op {
	case wire.OpList, wire.OpPorts:
		c.send(frame(wire.TypeReply, "["+many("{}")+"]"))
	case wire.OpListDir, wire.OpEvents, wire.OpListShared:
		c.Agree()
		c.send(frame(wire.TypeData, `{"label":{"args":[`+many(`""`)+`]}}`), frame(wire.TypeEnd, ""))
	default:
		c.send(frame(wire.TypeReply, `{"argv":[`+many(`""`)+`]}`))
	}
}

// lie is well formed, and holds numbers and names that cannot be.
func (c Call) lie() {
	const (
		least  = "-9223372036854775808"
		fields = `"id":"../\u001b[2J","pid":-1,"port":-1,"path":"","mode":4294967295,"exit":{"status":-1},` +
			`"size":` + least + `,"offset":` + least + `,"resident_bytes":` + least + `,"files":` + least
	)
	reply := "{" + fields + "}"
	if c.Op == wire.OpList || c.Op == wire.OpPorts {
		reply = "[null," + reply + "]"
	}
	rest := [][]byte{frame(wire.TypeData, "null {"+fields+"}"), frame(wire.TypeEnd, "")}
	if c.streamType() == wire.TypeStdout {
		gap := frame(wire.TypeGap, "\x3f\xff\xff\xff\xff\xff\xff\xff")
		rest = [][]byte{gap, gap, gap, frame(wire.TypeExit, `{"status":`+least+`,"signal":"?"}`)}
	}
	c.send(frame(wire.TypeReply, reply), slices.Concat(rest...))
}
