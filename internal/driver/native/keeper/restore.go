//go:build linux

package keeper

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver"
)

const (
	imagesFolder = stage + "/images"
	// bareRoot is the guest's root without what is mounted in it.
	bareRoot   = stage + "/bare"
	criuFolder = stage + "/criu"
)

// mountImages shows CRIU what it restores from.
func (t *tree) mountImages() error {
	if t.config.Restore == nil {
		return nil
	}
	if err := t.config.Restore.check(t.root); err != nil {
		return fmt.Errorf("%w: %w", driver.ErrIncompatible, err)
	}
	return errors.Join(
		t.bindNew(t.sources[t.config.Restore.Images], t.stage, strings.TrimPrefix(imagesFolder, stage), readOnly),
		os.Mkdir(criuFolder, 0o777), os.Mkdir(bareRoot, 0o755), unix.Mount(guestRoot, bareRoot, "", unix.MS_BIND, ""))
}

// check fails unless the guest's files, below root, are as its processes remember them.
func (r *Restore) check(root int) error {
	stat := func(name string) (st unix.Statx_t, err error) {
		fd, err := openBelow(root, name)
		if err != nil {
			return st, err
		}
		defer closeFD(fd)
		return st, unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS, &st)
	}
	for _, point := range r.Mounts {
		if st, err := stat(originOf(point)); err != nil || st.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0 {
			return fmt.Errorf("%.200q is no longer mounted", point)
		}
	}
	for _, file := range r.Files {
		if st, err := stat(string(file.Path)); err != nil || int64(st.Size) != file.Size || st.Mtime.Sec*1e9+int64(st.Mtime.Nsec) != file.ModTime {
			return fmt.Errorf("%.200q was in use, and has changed on the host", file.Path)
		}
	}
	for _, pipe := range r.Pipes {
		if st, err := stat(string(pipe)); err != nil || st.Mode&unix.S_IFMT != unix.S_IFIFO {
			return fmt.Errorf("the pipe %.200q was in use, and is gone", pipe)
		}
	}
	return nil
}

// restoreAgent runs CRIU with no more power than the keeper has.
func (k *keeper) restoreAgent() (*agent, error) {
	const pidFile = criuFolder + "/pid"
	r := k.config.Restore
	log, err := os.Create(criuFolder + "/log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	args := slices.Concat([]string{
		r.Criu, "restore", "--unprivileged", "--restore-detached", "--images-dir", imagesFolder, "--work-dir", criuFolder, "--root", bareRoot, "--pidfile", pidFile,
	}, criuOptions)
	for _, point := range r.Mounts {
		args = append(args, fmt.Sprintf("--external=mnt[%s]:%s", point, guestRoot+originOf(point)))
	}
	a := &agent{}
	succeeded, err := runAsRoot(r.Criu, args, &syscall.ProcAttr{
		Env: criuEnv, Files: []uintptr{log.Fd(), log.Fd(), log.Fd()}, Sys: &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWCGROUP},
	})
	if err == nil && !succeeded {
		_, _ = log.Seek(0, 0)
		err = fmt.Errorf("CRIU failed: %s", CriuFailure(log))
	}
	if err == nil {
		err = a.follow(pidFile)
	}
	if err == nil {
		err = checkConfined(k.proc)
	}
	if err != nil {
		return nil, err
	}
	closeFD(k.handed[HandedShm])
	k.handed[HandedShm], err = unix.Open(fmt.Sprintf("/proc/%d/root/dev/shm", a.pid), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return a, errors.Join(err, unix.Unmount(imagesFolder, unix.MNT_DETACH))
}

// checkConfined does not take CRIU's word that every thread has a filter, and no more capabilities than root may have.
func checkConfined(proc *os.Root) error {
	pids, err := GuestProcesses(proc)
	for _, pid := range pids {
		threads, _ := list(proc, pid+"/task") // it may have gone
		for _, thread := range threads {
			if status, err := proc.ReadFile(pid + "/task/" + thread + "/status"); err == nil && !isConfined(string(status)) {
				return errors.New("CRIU restored a process without its seccomp filter, or with more capabilities")
			}
		}
	}
	return err
}

func isConfined(status string) bool {
	field := func(key string) string {
		_, rest, _ := strings.Cut(status, "\n"+key+":\t")
		value, _, _ := strings.Cut(rest, "\n")
		return value
	}
	if state := field("State"); strings.HasPrefix(state, "Z") || strings.HasPrefix(state, "X") {
		return true
	}
	for _, key := range []string{"CapInh", "CapPrm", "CapBnd"} {
		if set, err := strconv.ParseUint(field(key), 16, 64); err != nil || set&^rootCapabilitySet() != 0 {
			return false
		}
	}
	return field("Seccomp") == strconv.Itoa(unix.SECCOMP_MODE_FILTER)
}

// joinIPC ties the calling goroutine to the agent's IPC namespace, which after a restore is not the keeper's.
func (a *agent) joinIPC() {
	runtime.LockOSThread()
	if err := unix.Setns(a.pidfd, unix.CLONE_NEWIPC); err != nil {
		end("its shared memory cannot be watched: %v", err)
	}
}
