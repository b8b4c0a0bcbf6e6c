//go:build linux

package qemu

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/unixsock"
)

func TestAnEarlierSessionsAnswerIsNotTaken(t *testing.T) {
	control := filepath.Join(t.TempDir(), "control")
	listener, err := unixsock.Listen("unix", control)
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		fmt.Fprintln(conn, `{"QMP": {}} {"event": "STOP"} {"return": {}, "id": "earlier"}`)
		requests := json.NewDecoder(conn)
		for _, answer := range []string{`{}`, `{"running": true}`} {
			var request struct{ ID string }
			_ = requests.Decode(&request)
			fmt.Fprintf(conn, `{"return": %s, "id": %q}`, answer, request.ID)
		}
	}()
	if running, err := (QEMU{}).IsRunning(t.Context(), control); !running || err != nil {
		t.Errorf("running: %v, %v", running, err)
	}
}
