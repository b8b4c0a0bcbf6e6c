//go:build linux

package launch

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/diskserver/serverconfig"
	"github.com/paddock-sandbox/paddock/internal/hostproc"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/unixsock"
)

const (
	serverSocket = "disk.sock"
	serverLog    = "disk.log"
	stageDir     = "stage"
)

// ServerCommand describes a file server, which goes by name and holds the host's end of the link.
func (l *Launch) ServerCommand(program, name string, spec driver.Spec, link *os.File, own ...*os.File) hostproc.Command {
	l.Check(os.Mkdir(filepath.Join(spec.RunDir, stageDir), 0o700))
	config := serverconfig.Config{
		Stage: filepath.Join(spec.RunDir, stageDir), Layers: spec.Layers, ImageLayers: spec.Image.Layers,
		Binds:       append(slices.Clone(spec.Image.Binds), image.Bind{Source: spec.Agent, Target: driver.AgentPath, UserOwned: true}),
		VolumeBytes: spec.VolumeBytes, Owner: spec.Image.Owner(), Omit: []string{path.Dir(driver.AgentPath)[1:]},
		Shares: spec.Shares, DiskBytes: spec.Limits.DiskBytes, Restoring: spec.Memory != "",
		Fixed: []string{api.WorkspaceDir}, ReadOnly: []string{path.Dir(driver.AgentPath)},
	}
	if spec.WorkspaceBase != "" {
		config.Omit = append(config.Omit, api.WorkspaceDir[1:])
		config.Binds = append(config.Binds, image.Bind{Source: spec.WorkspaceBase, Target: api.WorkspaceDir, UserOwned: true})
	}
	attr := &syscall.SysProcAttr{Cloneflags: Namespaces}
	// Root's server stays root, to serve projects that belong to other users.
	if os.Geteuid() != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return hostproc.Command{
		Path: program, Args: []string{name, spec.RunDir}, Attr: attr, Log: l.LogFile(serverLog),
		Env:   []string{"GODEBUG=containermaxprocs=0,updatemaxprocs=0,memprofilerate=0"},
		Files: append([]*os.File{l.JSONFile(config), link, l.Listener(serverSocket)}, own...),
	}
}

// CallServer sends the file server a request, and lets read take its answer.
func CallServer(ctx context.Context, runDir, request string, read func(*net.UnixConn) error) error {
	conn, err := unixsock.Dial(ctx, "unix", filepath.Join(runDir, serverSocket))
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if _, err := conn.Write([]byte(request)); err != nil {
		return err
	}
	return read(conn)
}

// Refusal is an answer of the file server other than serverconfig.Done.
type Refusal string

func (r Refusal) Error() string { return fmt.Sprintf("the file server said %q", string(r)) }

// AskServer makes a request of the file server, whose answer must come with so many files.
func AskServer(ctx context.Context, runDir, request string, want int) (files []*os.File, err error) {
	err = CallServer(ctx, runDir, request, func(conn *net.UnixConn) error {
		answer, control := make([]byte, 512), make([]byte, unix.CmsgSpace(4*want))
		n, controlSize, _, _, err := conn.ReadMsgUnix(answer, control)
		if err != nil {
			return err
		}
		if messages, _ := unix.ParseSocketControlMessage(control[:controlSize]); len(messages) == 1 {
			fds, _ := unix.ParseUnixRights(&messages[0])
			for _, fd := range fds {
				files = append(files, os.NewFile(uintptr(fd), "socket"))
			}
		}
		if string(answer[:n]) != serverconfig.Done {
			return Refusal(answer[:n])
		}
		if len(files) != want {
			return errors.New("the file server did not hand over its sockets")
		}
		return nil
	})
	if err != nil {
		CloseFiles(files...)
		return nil, err
	}
	return files, nil
}
