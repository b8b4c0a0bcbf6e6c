//go:build linux

package native

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/launch"
	"github.com/paddock-sandbox/paddock/internal/driver/native/criuimage"
	"github.com/paddock-sandbox/paddock/internal/driver/native/keeper"
	"github.com/paddock-sandbox/paddock/internal/unixsock"
)

// imagesPrefix begins the folders of a run that hold CRIU's images on their way in or out.
const imagesPrefix = "images-"

const endTheProgram = "End the program that is in the way, or keep only the files."

// saver is a guest whose memory CRIU can keep.
type saver struct{ *guest }

var _ driver.Saver = saver{}

// declared gives the guest the methods that it can honour.
func (g *guest) declared() driver.Guest {
	if g.record.Saves && g.driver.Criu != "" {
		return saver{g}
	}
	return g
}

func (g saver) CopyTop(ctx context.Context, target string) error { return g.copyTop(ctx, target, true) }

func (g saver) Save(ctx context.Context, dir string) error {
	if err := g.checkSaveSize(); err != nil {
		return err
	}
	images, err := os.MkdirTemp(g.runDir, imagesPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(images)
	agent, err := g.dump(ctx, images)
	if err != nil {
		return err
	}
	mountinfo, err := g.proc.ReadFile(agent + "/mountinfo")
	if err != nil {
		return err
	}
	var needs keeper.Needs
	if needs.Mounts, err = keeper.OuterMounts(string(mountinfo)); err != nil {
		return err
	}
	if err := g.addFilesInUse(&needs); err != nil {
		return err
	}
	return g.driver.saves().Pack(images, needs, dir)
}

// checkSaveSize keeps a guest from filling the host's disk: CRIU writes a page once for each process that has it.
func (g saver) checkSaveSize() error {
	const timesLimit = 2
	pids, err := keeper.GuestProcesses(g.proc)
	if sums := g.sum(pids, "status", "RssAnon:", "VmSwap:"); (sums[0]+sums[1])<<10 > timesLimit*g.record.Memory {
		return api.Errorf(api.Exhausted, "its processes share so much memory that a save would be over %d times its limit", timesLimit).WithHint(endTheProgram)
	}
	return err
}

func (d Driver) saves() criuimage.Store {
	return criuimage.Store{KeyFile: filepath.Join(d.State, "saves.key")}
}

// dump borrows the guest from its keeper, and returns the agent's id there.
func (g saver) dump(ctx context.Context, images string) (agent string, err error) {
	conn, err := unixsock.Dial(ctx, "unix", filepath.Join(g.runDir, controlSocket))
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if _, err := conn.Write([]byte(keeper.Lend)); err != nil {
		return "", err
	}
	answer, _, err := receive(conn)
	if err != nil {
		return "", err
	}
	agent, lent := strings.CutPrefix(answer, keeper.Lent)
	if !lent {
		return "", errors.New(answer)
	}
	err = g.runCriu(ctx, conn, agent, images)
	return agent, errors.Join(err, conn.CloseWrite(), g.readAnswer(conn))
}

// runCriu lets CRIU hold the loan too. It outlives the daemon, since a guest would not survive its sudden end.
func (g saver) runCriu(ctx context.Context, loan *net.UnixConn, agent, images string) error {
	held, err := loan.File()
	if err != nil {
		return err
	}
	defer held.Close()
	const logSize = 64 << 10
	log, err := keeper.MemoryFile(make([]byte, logSize))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.CommandContext(ctx, g.driver.Helper, keeper.RoleDump, g.driver.Criu, agent, images)
	cmd.Env, cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = []string{}, "/", log, log, []*os.File{held}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWNS}
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked: the thread ends with the goroutine
		err := g.keeper.Join(unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWUTS)
		if err == nil {
			err = cmd.Start()
		}
		started <- err
	}()
	if err := <-started; err != nil {
		return fmt.Errorf("starting CRIU: %w", err)
	}
	if cmd.Wait() != nil {
		return api.Errorf(api.Conflict, "CRIU could not save it: %s", keeper.CriuFailure(io.NewSectionReader(log, 0, logSize))).
			WithHint(endTheProgram)
	}
	return nil
}

// addFilesInUse notes the files on the disk that processes have open or mapped.
func (g saver) addFilesInUse(needs *keeper.Needs) error {
	pids, err := keeper.GuestProcesses(g.proc)
	proc, seen := g.proc.Name(), map[string]bool{}
	for _, pid := range pids {
		for _, folder := range []string{"fd", "map_files"} {
			links, _ := os.ReadDir(filepath.Join(proc, pid, folder)) // one that has ended has none
			for _, entry := range links {
				link := filepath.Join(proc, pid, folder, entry.Name())
				name, _ := os.Readlink(link)
				top, _, _ := strings.Cut(strings.TrimPrefix(name, "/"), "/")
				if seen[name] || !filepath.IsAbs(name) || strings.HasSuffix(name, " (deleted)") || top == "dev" || top == "proc" || top == "sys" {
					continue
				}
				seen[name] = true
				switch info, err := os.Stat(link); {
				case err != nil:
				case info.Mode().IsRegular():
					needs.Files = append(needs.Files, launch.HostFile{Path: api.Text(name), Size: info.Size(), ModTime: info.ModTime().UnixNano()})
				case info.Mode().Type() == os.ModeNamedPipe:
					needs.Pipes = append(needs.Pipes, api.Text(name))
				}
			}
		}
	}
	return err
}

// unpack prepares the restore of spec's memory in the folder images.
func (p *plan) unpack(spec driver.Spec, images string) *keeper.Restore {
	if spec.Verified != nil {
		p.check(spec.Verified())
	}
	r := &keeper.Restore{Criu: p.driver.Criu}
	if p.err == nil {
		p.check(p.driver.saves().Unpack(spec.Memory, &r.Needs, images))
	}
	r.Images = p.users(images, true)
	return r
}
