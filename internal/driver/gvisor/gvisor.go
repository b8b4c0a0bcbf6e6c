//go:build linux

// Package gvisor is the driver that gives each sandbox a gVisor kernel.
//
// A sandbox is two host processes, which the driver starts side by side: the
// kernel, and the file server that is its only way to any file. It does not go
// through runsc, whose gofer needs a host id for each guest user, and whose link
// needs a host network device to copy addresses from.
package gvisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/gvisor/serverconfig"
	"github.com/paddock-sandbox/paddock/internal/hostproc"
	"github.com/paddock-sandbox/paddock/internal/unixsock"
)

// The files of a run.
const (
	recordFile    = "processes.json"
	controlSocket = "kernel.sock"
	serverSocket  = "disk.sock"
	frozenFile    = "frozen"
	kernelLog     = "kernel.log"
	serverLog     = "disk.log"
	stageDir      = "stage"
)

// Driver implements driver.Driver.
type Driver struct {
	// Kernel and FileServer are the paths of paddock-gvisor and paddock-disk.
	Kernel, FileServer string
	// Builds is a folder in which the programs that saves need are kept.
	Builds string
}

var _ driver.Driver = Driver{}

// record is how a later daemon finds a run's processes.
type record struct {
	Version int               `json:"version"`
	Kernel  hostproc.Identity `json:"kernel"`
	Server  hostproc.Identity `json:"server"`
	Build   string            `json:"build"`
}

const recordVersion = 1

// writeRecord needs no sync: what it names does not outlive the host's kernel.
func writeRecord(runDir string, r record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(runDir, recordFile), data, 0o600)
}

// readRecord returns ErrGone for a missing or partial record, since processes
// wait for theirs to be whole and end if it never is.
func readRecord(runDir string) (r record, err error) {
	data, err := os.ReadFile(filepath.Join(runDir, recordFile))
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && json.Unmarshal(data, &r) != nil:
		return r, driver.ErrGone
	case err == nil && r.Version != recordVersion:
		return r, fmt.Errorf("the sandbox was started by a newer Paddock (format %d)", r.Version)
	}
	return r, err
}

// Adopt implements driver.Driver.
func (d Driver) Adopt(ctx context.Context, runDir string) (_ driver.Guest, err error) {
	r, err := readRecord(runDir)
	if err != nil {
		return nil, err
	}
	g := newGuest(d, runDir)
	g.build = r.Build
	defer func() {
		if err != nil {
			g.Close()
		}
	}()
	if g.kernel, err = hostproc.Find(r.Kernel); err == nil {
		g.server, err = hostproc.Find(r.Server)
	}
	if err == nil {
		g.link, err = receiveLink(ctx, runDir)
	}
	if errors.Is(err, hostproc.ErrGone) || errors.Is(err, unix.ECONNREFUSED) {
		return nil, fmt.Errorf("%w: %s", driver.ErrGone, g.Reason())
	}
	if err != nil {
		return nil, err
	}
	g.readPhase()
	go g.awaitEnd()
	return g, nil
}

// askServer makes a request of the file server, and returns the answer's control data.
func askServer(ctx context.Context, runDir, request string) ([]byte, error) {
	conn, err := unixsock.Dial(ctx, "unix", filepath.Join(runDir, serverSocket))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if _, err := conn.Write([]byte(request)); err != nil {
		return nil, err
	}
	answer, control := make([]byte, 512), make([]byte, unix.CmsgSpace(4))
	n, controlSize, _, _, err := conn.ReadMsgUnix(answer, control)
	if err == nil && string(answer[:n]) != serverconfig.Done {
		err = fmt.Errorf("the file server said %q", answer[:n])
	}
	return control[:max(controlSize, 0)], err
}

func receiveLink(ctx context.Context, runDir string) (*os.File, error) {
	control, err := askServer(ctx, runDir, serverconfig.GetLink)
	if err != nil {
		return nil, fmt.Errorf("taking over the link: %w", err)
	}
	if messages, err := unix.ParseSocketControlMessage(control); err == nil && len(messages) == 1 {
		if fds, err := unix.ParseUnixRights(&messages[0]); err == nil && len(fds) == 1 {
			return os.NewFile(uintptr(fds[0]), "link"), nil
		}
	}
	return nil, errors.New("the file server did not hand over the link")
}

// Destroy implements driver.Driver. Each process is PID 1 of a namespace, so all
// that it started goes with it, as do its mounts.
func (Driver) Destroy(ctx context.Context, runDir string) error {
	r, err := readRecord(runDir)
	if errors.Is(err, driver.ErrGone) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, identity := range []hostproc.Identity{r.Kernel, r.Server} {
		process, err := hostproc.Find(identity)
		if err == nil {
			err = process.Kill(ctx)
		}
		if err != nil && !errors.Is(err, hostproc.ErrGone) {
			return err
		}
	}
	return nil
}
