//go:build linux

package microvm

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver/launch"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/monitor"
)

const (
	// keptBlanks is how many sizes of machine start without a boot.
	keptBlanks = 8
	// keepForeign is how long the files of another build, or of an earlier boot of the host, stay unused.
	keepForeign = time.Hour
)

// blank returns the memory file of a machine that has booted and is no sandbox's yet.
// It has run no code but Paddock's and the kernel's.
func (p platform) blank(ctx context.Context, machine monitor.Machine) (string, error) {
	name := fmt.Sprintf("%s-%s-%dM-%d.blank", p.key, accelerator(machine.Emulated), machine.MemoryBytes>>20, machine.CPUs)
	path := filepath.Join(Cache(p.Dir), name)
	err := once(ctx, path, func(to *os.File) error {
		defer p.tidyCache()
		return p.boot(ctx, machine, to)
	})
	_ = os.Chtimes(path, time.Now(), time.Now()) // it decides only which is dropped first
	return path, err
}

// tidyCache runs under the folder's lock. Machines that run from a blank keep it open.
func (p platform) tidyCache() {
	entries, _ := os.ReadDir(Cache(p.Dir))
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	blanks := 1 // the new one has no name yet
	for _, file := range files {
		isBlank := filepath.Ext(file.Name()) == ".blank"
		if isBlank {
			blanks++
		}
		if isBlank && blanks > keptBlanks || !strings.HasPrefix(file.Name(), p.key) && time.Since(file.ModTime()) > keepForeign {
			_ = os.RemoveAll(filepath.Join(Cache(p.Dir), file.Name()))
		}
	}
}

// once has fill write the file at path, unless it exists. The file has no name until it is whole,
// and needs no sync, since its name is good for one boot of the host.
func once(ctx context.Context, path string, fill func(*os.File) error) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	lock, err := lockFolder(ctx, dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	file, err := os.OpenFile(dir, unix.O_TMPFILE|os.O_RDWR, 0o644)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := fill(file); err != nil {
		return err
	}
	return unix.Linkat(unix.AT_FDCWD, ownPath(file), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW)
}

func lockFolder(ctx context.Context, dir string) (*os.File, error) {
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		select {
		case <-ctx.Done():
			return nil, errors.Join(ctx.Err(), folder.Close())
		case <-time.After(20 * time.Millisecond):
		}
	}
	return folder, nil
}

func ownPath(file *os.File) string { return fmt.Sprintf("/proc/self/fd/%d", file.Fd()) }

// boot runs a machine, with no files and no link, until its init answers. Unless to is nil, it is saved there.
func (p platform) boot(ctx context.Context, machine monitor.Machine, to *os.File) (err error) {
	runDir, err := os.MkdirTemp(Cache(p.Dir), "boot-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(runDir)
	g := p.newGuest(runDir)
	defer g.Close()
	g.needs.Machine = machine
	l := &launch.Launch{RunDir: runDir}
	files, ends := monitorFiles(l)
	g.init = ends.init
	defer launch.CloseFiles(ends.files, ends.frames)
	initrd, empty := l.Hand(memoryFile(l)), l.Open(filepath.Join(runDir, "memory"), os.O_RDWR|os.O_CREATE)
	if l.Err == nil {
		l.Check(errors.Join(p.kernel.WriteInitrd(initrd, p.agent), empty.Truncate(machine.MemoryBytes)))
		files.Memory, files.Initrd, files.Kernel = l.Open(empty.Name(), os.O_RDONLY), l.Open(ownPath(initrd), os.O_RDONLY), l.Open(p.kernel.Image(), os.O_RDONLY)
	}
	command := monitor.Command(l, p.Helper, p.Monitor, machine, files)
	// It is on no record, so it must end with this thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	command.Attr.Pdeathsig = unix.SIGKILL
	g.Kernel = l.Start(command)
	if l.CloseHanded(); l.Err != nil {
		return l.Err
	}
	defer func() { err = errors.Join(err, g.Abort(ctx)) }()
	if err = g.Kernel.Release(); err == nil {
		err = g.order(ctx, nil)
	}
	if err != nil && ctx.Err() == nil {
		select {
		case <-g.Kernel.Done():
		case <-time.After(time.Second):
		}
		return launch.WithHostHint(fmt.Errorf("a machine did not boot: %s", g.Reason()))
	}
	if err != nil || to == nil {
		return err
	}
	if err := p.Monitor.SetRunning(ctx, g.control(), false); err != nil {
		return err
	}
	return g.saveMachine(ctx, to)
}

func memoryFile(l *launch.Launch) *os.File {
	fd, err := unix.MemfdCreate("paddock", unix.MFD_CLOEXEC)
	if l.Check(err); err != nil {
		return nil
	}
	return os.NewFile(uintptr(fd), "memfd")
}
