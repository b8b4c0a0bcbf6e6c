//go:build linux

package microvm

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/driver/diskserver/serverconfig"
	"github.com/paddock-sandbox/paddock/internal/driver/launch"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/bridge/contract"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/monitor"
)

// The files of a save, beside its needs.
const (
	machineFile = "machine.img" // the memory, with holes, and then the devices
	tableFile   = "files.table" // what the guest's kernel knows of its files
)

// maxSettleRounds is far more than a stopped machine's queues can fill.
const maxSettleRounds = 1000

func (g *guest) Save(ctx context.Context, dir string) (err error) {
	if g.phase != frozen {
		return errors.New("only a frozen guest can be saved")
	}
	n := g.needs
	if n.HostFiles, err = launch.HostFilesInUse(g.Server.PID); err != nil {
		return err
	}
	if err := errors.Join(n.write(dir), g.settle(ctx)); err != nil {
		return err
	}
	for name, save := range map[string]func(context.Context, *os.File) error{machineFile: g.saveMachine, tableFile: g.saveTable} {
		file, err := os.OpenFile(filepath.Join(dir, name), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		if err := errors.Join(save(ctx, file), file.Close()); err != nil {
			return err
		}
	}
	return nil
}

// settle waits until every byte of the file channel is in the machine or in the bridge.
// The monitor goes on passing them for a while after the processors have stopped.
func (g *guest) settle(ctx context.Context) error {
	const enough = 3
	for round, calm := 0, 0; calm < enough; round++ {
		err := g.ask(ctx, contract.Settle)
		if calm++; errors.Is(err, launch.Refusal(contract.No)) && round < maxSettleRounds {
			calm, err = 0, nil
		}
		if err == nil {
			_, err = g.monitor.IsRunning(ctx, g.control())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *guest) saveTable(ctx context.Context, to *os.File) error {
	const ending = contract.EndOfSave + serverconfig.Done
	return launch.CallServer(ctx, g.RunDir, contract.Save, func(conn *net.UnixConn) error {
		size, err := io.Copy(to, conn)
		if err != nil {
			return err
		}
		last := make([]byte, len(ending))
		if _, err := to.ReadAt(last, size-int64(len(last))); err != nil || string(last) != ending {
			return errors.New("the file server did not save its table")
		}
		return nil
	})
}

// saveMachine gives the monitor no file that lasts, which it could go on to change.
func (g *guest) saveMachine(ctx context.Context, to *os.File) error {
	l := &launch.Launch{}
	devices := memoryFile(l)
	if l.Err != nil {
		return l.Err
	}
	defer devices.Close()
	if err := g.monitor.SaveDevices(ctx, g.control(), devices); err != nil {
		return err
	}
	if _, err := io.Copy(io.NewOffsetWriter(to, g.needs.MemoryBytes), io.LimitReader(devices, monitor.MaxFileBytes)); err != nil {
		return err
	}
	return copyMemory(ctx, g.PID(), g.needs.MemoryBytes, to)
}
