//go:build linux

// Package bridge is the process that joins one machine to its files and its link.
// The monitor has only sockets to it: it shares no file system and no network with the host.
package bridge

import (
	"bufio"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/disk"
	"github.com/paddock-sandbox/paddock/internal/driver/diskserver"
	"github.com/paddock-sandbox/paddock/internal/driver/diskserver/serverconfig"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/bridge/contract"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/fuse"
)

const (
	// maxUnsent is how far replies may run ahead of a guest that does not read them.
	maxUnsent = 256 << 10
	// maxUnhandled is well above all that a stopped machine's queue can hold.
	maxUnhandled = 16 << 20
	readSize     = 512 << 10
)

// backlog is what lies between the guest's kernel and the server, in either direction.
type backlog struct{ Unhandled, Unsent []byte }

type bridge struct {
	root   disk.Node
	server *fuse.Server
	backlog
	// held is set while the guest is frozen. Its disk then stays as it is.
	held bool
	buf  []byte
}

// Run serves until the monitor has gone.
func Run() error {
	debug.SetGCPercent(30) // the table lives under the sandbox's memory limit
	config, trees, err := diskserver.Open()
	if err != nil {
		return err
	}
	b := &bridge{root: trees[0].Root, buf: make([]byte, readSize)}
	if config.Restoring {
		err = b.load(trees)
	} else {
		b.server, err = fuse.New(trees)
	}
	if err != nil {
		return fmt.Errorf("opening the sandbox's files: %w", err)
	}
	go framesToPackets()
	go packetsToFrames()
	for err == nil {
		err = b.step()
	}
	return err
}

func (b *bridge) load(trees []*diskserver.Tree) (err error) {
	file := os.NewFile(contract.SavedFD, "saved")
	defer file.Close()
	r := bufio.NewReader(file)
	if err = gob.NewDecoder(r).Decode(&b.backlog); err == nil {
		b.server, err = fuse.Load(trees, r)
	}
	return err
}

// step does all that can be done at once, and then waits. One goroutine does it
// all, so between two steps the table and the backlog agree.
func (b *bridge) step() error {
	if err := b.work(); err != nil {
		return err
	}
	fds := []unix.PollFd{{Fd: contract.FilesFD}, {Fd: serverconfig.ControlFD, Events: unix.POLLIN}}
	if !b.held && len(b.Unhandled) < fuse.MaxRequest {
		fds[0].Events |= unix.POLLIN
	}
	if !b.held && len(b.Unsent) > 0 {
		fds[0].Events |= unix.POLLOUT
	}
	if _, err := unix.Ppoll(fds, nil, nil); err != nil && !errors.Is(err, unix.EINTR) {
		return err
	}
	if fds[0].Revents&^unix.POLLOUT != 0 {
		data := b.receive(contract.FilesFD)
		if len(data) == 0 || fds[0].Revents&unix.POLLIN == 0 {
			return errors.New("its monitor shut the file channel")
		}
		b.Unhandled = append(b.Unhandled, data...)
	}
	if fds[1].Revents != 0 {
		diskserver.AnswerOne(b.answer)
	}
	return nil
}

// work handles and answers until it lacks a whole request, or room for the reply.
func (b *bridge) work() error {
	for !b.held {
		if len(b.Unsent) > 0 {
			n, _ := unix.SendmsgN(contract.FilesFD, b.Unsent, nil, nil, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL)
			b.Unsent = slices.Delete(b.Unsent, 0, max(n, 0))
		}
		if len(b.Unsent) > maxUnsent || len(b.Unhandled) < fuse.HeaderSize {
			break
		}
		size := int(binary.LittleEndian.Uint32(b.Unhandled))
		if size < fuse.HeaderSize || size > fuse.MaxRequest {
			return errors.New("its kernel broke the file protocol")
		}
		if size > len(b.Unhandled) {
			break
		}
		b.Unsent = b.server.Handle(b.Unhandled[:size], b.Unsent)
		b.Unhandled = slices.Delete(b.Unhandled, 0, size)
	}
	return nil
}

// receive never waits, whatever the monitor makes of a socket that it shares.
func (b *bridge) receive(fd int) []byte {
	n, _, _, _, _ := unix.Recvmsg(fd, b.buf, nil, unix.MSG_DONTWAIT|unix.MSG_TRUNC)
	return b.buf[:max(n, 0)]
}

func (b *bridge) answer(request string, stream io.Writer) (fds []int, err error) {
	switch request {
	case serverconfig.GetLink:
		return []int{serverconfig.LinkFD, contract.InitFD}, nil
	case contract.Hold, contract.GoOn:
		b.held = request == contract.Hold
	case contract.IsHeld:
		if !b.held {
			err = errors.New(contract.No)
		}
	case contract.Settle:
		err = b.settle()
	case contract.Save:
		w := bufio.NewWriter(stream)
		err = errors.Join(gob.NewEncoder(w).Encode(b.backlog), b.server.Save(w), w.Flush())
		if err == nil {
			_, err = io.WriteString(stream, contract.EndOfSave)
		}
	default:
		err = diskserver.Pin(b.root, request)
	}
	return nil, err
}

// settle empties the file channel of a stopped machine, since a save cannot hold a socket's buffers.
func (b *bridge) settle() error {
	takenBack, arrived := len(b.Unsent), len(b.Unhandled)
	b.Unsent = slices.Concat(b.receive(contract.MonitorFilesFD), b.Unsent)
	b.Unhandled = append(b.Unhandled, b.receive(contract.FilesFD)...)
	switch {
	case !b.held || len(b.Unhandled)+len(b.Unsent) > maxUnhandled:
		return errors.New("the machine has not stopped")
	case len(b.Unsent) > takenBack || len(b.Unhandled) > arrived:
		return errors.New(contract.No)
	}
	return nil
}
