//go:build linux

package microvm

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/driver/launch"
)

func TestTheMonitorGetsItsDevicesThroughAPipe(t *testing.T) {
	path, devices := filepath.Join(t.TempDir(), machineFile), strings.Repeat("more than a pipe holds ", 50_000)
	l := &launch.Launch{}
	defer l.CloseHanded()
	l.Check(os.WriteFile(path, []byte("memory"+devices), 0o600))
	pipe := devicesPipe(l, path, int64(len("memory")))
	info, err := pipe.Stat()
	if l.Check(err); l.Err != nil {
		t.Fatal(l.Err)
	}
	if got, err := io.ReadAll(pipe); info.Mode().Type() != os.ModeNamedPipe || string(got) != devices {
		t.Errorf("a file of mode %v gave %d bytes of %d: %v", info.Mode(), len(got), len(devices), err)
	}
}
