//go:build linux

package qemu

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/unixsock"
)

// maxSessionBytes bounds what a monitor that its guest has taken over can make the daemon read.
const maxSessionBytes = 1 << 20

// session is one connection to QEMU's control protocol, QMP.
type session struct {
	conn     *net.UnixConn
	messages *json.Decoder
}

func withSession(ctx context.Context, control string, calls func(*session) error) error {
	conn, err := unixsock.Dial(ctx, "unix", control)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	s := &session{conn: conn, messages: json.NewDecoder(io.LimitReader(conn, maxSessionBytes))}
	if err = s.call("qmp_capabilities", nil, nil); err == nil {
		err = calls(s)
	}
	if err != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return nil
}

// call skips the greeting, any events, and the answer to a call that an earlier
// session gave up on, which QEMU sends to whoever is connected by then.
func (s *session) call(command string, arguments map[string]any, result any, files ...*os.File) error {
	id := rand.Text()
	request, err := json.Marshal(struct {
		Execute   string         `json:"execute"`
		Arguments map[string]any `json:"arguments,omitempty"`
		ID        string         `json:"id"`
	}{command, arguments, id})
	var rights []byte
	for _, file := range files {
		rights = append(rights, unix.UnixRights(int(file.Fd()))...)
	}
	if err == nil {
		_, _, err = s.conn.WriteMsgUnix(request, rights, nil)
	}
	for err == nil {
		var message struct {
			ID     string
			Return json.RawMessage
			Error  *struct{ Desc string }
		}
		switch err = s.messages.Decode(&message); {
		case message.ID != id:
		case message.Error != nil:
			return fmt.Errorf("QEMU refused %s: %.300q", command, message.Error.Desc)
		case message.Return != nil && result != nil:
			return json.Unmarshal(message.Return, result)
		case message.Return != nil:
			return nil
		}
	}
	return fmt.Errorf("QEMU did not answer %s: %w", command, err)
}

// SetRunning implements monitor.Monitor.
func (QEMU) SetRunning(ctx context.Context, control string, running bool) error {
	command := "stop"
	if running {
		command = "cont"
	}
	return withSession(ctx, control, func(s *session) error { return s.call(command, nil, nil) })
}

// IsRunning implements monitor.Monitor.
func (QEMU) IsRunning(ctx context.Context, control string) (bool, error) {
	var status struct{ Running bool }
	err := withSession(ctx, control, func(s *session) error { return s.call("query-status", nil, &status) })
	return status.Running, err
}

// SaveDevices implements monitor.Monitor. Despite its name the command needs no Xen.
// A migration would read all of the memory, holes included, to skip none of a private mapping.
func (QEMU) SaveDevices(ctx context.Context, control string, to *os.File) error {
	writeOnly, err := os.OpenFile(fmt.Sprintf("/proc/self/fd/%d", to.Fd()), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer writeOnly.Close()
	return withSession(ctx, control, func(s *session) error {
		var added struct {
			Set int `json:"fdset-id"`
		}
		if err := s.call("add-fd", nil, &added, writeOnly); err != nil {
			return err
		}
		err := s.call("xen-save-devices-state", map[string]any{"filename": fmt.Sprintf("/dev/fdset/%d", added.Set), "live": false}, nil)
		return cmp.Or(err, s.call("remove-fd", map[string]any{"fdset-id": added.Set}, nil))
	})
}
