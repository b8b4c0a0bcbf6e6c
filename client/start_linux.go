package client

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/paths"
)

const (
	startTimeout = time.Minute
	// respawnDelay spaces out starts that find the lock held by another daemon.
	respawnDelay = 50 * time.Millisecond
	logTailBytes = 4096
	logTailLines = 10
)

// startDaemon starts a daemon and connects to whichever one wins the lock.
func (c *Client) startDaemon(ctx context.Context) (net.Conn, error) {
	var exited <-chan error // nil while no daemon of ours runs
	var nextSpawn time.Time
	for began := time.Now(); time.Since(began) < startTimeout; {
		if exited == nil && !time.Now().Before(nextSpawn) {
			var err error
			if exited, err = c.spawnDaemon(); err != nil {
				return nil, err
			}
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case err := <-exited:
			if err != nil {
				return nil, err
			}
			// Another daemon holds the lock. It will either listen soon or,
			// if it is on its way out, leave the lock for our next try.
			exited, nextSpawn = nil, time.Now().Add(respawnDelay+time.Since(began)/4)
		case <-time.After(time.Millisecond + time.Since(began)/20):
		}
		if conn, err := c.dialSocket(ctx); !errors.Is(err, ErrNoDaemon) {
			return conn, err
		}
	}
	return nil, api.Errorf(api.Unavailable, "the daemon did not start within %s", startTimeout).
		WithHint("Its log is %s.", c.dirs.Log())
}

// spawnDaemon starts paddockd. The channel reports its end: nil for status 0.
func (c *Client) spawnDaemon() (<-chan error, error) {
	program, err := paths.Helper("paddockd")
	if err != nil {
		return nil, err
	}
	// The daemon runs in /, where relative paths would mean something else.
	data, dataErr := filepath.Abs(c.dirs.Data)
	config, configErr := filepath.Abs(c.dirs.Config)
	if err := errors.Join(dataErr, configErr); err != nil {
		return nil, err
	}
	log, err := c.openLog()
	if err != nil {
		return nil, err
	}
	defer log.Close()
	logStart, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}

	cmd := exec.Command(program, "--data", data, "--config", config)
	cmd.Dir = "/"
	cmd.Env = daemonEnviron(os.Environ())
	cmd.Stdout, cmd.Stderr = log, log
	cmd.ExtraFiles = closeInherited()
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, api.Errorf(api.Unsupported, "cannot start the daemon: %w", err).
			WithHint("Build Paddock again with `make`, or install it with `make install`.")
	}
	exited := make(chan error, 1)
	go func() {
		err := cmd.Wait()
		if err != nil {
			err = api.Errorf(api.Unavailable, "the daemon could not start (%w):\n%s", err, logTail(c.dirs.Log(), logStart)).
				WithHint("The whole log is %s.", c.dirs.Log())
		}
		exited <- err
	}()
	return exited, nil
}

func (c *Client) openLog() (*os.File, error) {
	unusable := func(err error) error {
		return api.Errorf(api.Denied, "cannot keep Paddock's state in %s: %w", c.dirs.Data, err).
			WithHint("Set PADDOCK_HOME to a folder that you own and can write.")
	}
	if err := os.MkdirAll(c.dirs.Data, 0o700); err != nil {
		return nil, unusable(err)
	}
	// Under `sudo -E`, root would otherwise fill the user's folder with files that lock them out.
	var folder unix.Stat_t
	if err := unix.Stat(c.dirs.Data, &folder); err != nil {
		return nil, unusable(err)
	}
	if int(folder.Uid) != os.Geteuid() {
		return nil, unusable(errors.New("it belongs to another user"))
	}
	log, err := os.OpenFile(c.dirs.Log(), os.O_WRONLY|os.O_CREATE|os.O_APPEND|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, unusable(err)
	}
	return log, nil
}

// daemonEnviron keeps what the daemon needs. It outlives the shell that
// started it, and must not hold on to that shell's keys.
func daemonEnviron(environ []string) []string {
	names := []string{
		"PATH", "HOME", "TMPDIR", "TZ", "GORACE", "APT_CONFIG", "DBUS_SESSION_BUS_ADDRESS", "DBUS_SYSTEM_BUS_ADDRESS",
		"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy",
	}
	prefixes := []string{"PADDOCK_", "XDG_", "SSL_CERT_"}
	kept := []string{} // nil would mean everything
	for _, pair := range environ {
		name, _, _ := strings.Cut(pair, "=")
		hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
		if name != "PADDOCK_KEY" && (slices.Contains(names, name) || slices.ContainsFunc(prefixes, hasPrefix)) {
			kept = append(kept, pair)
		}
	}
	return kept
}

// closeInherited returns the ExtraFiles that close, in the child, all that this
// process was handed: a daemon that kept a script's pipe or lock would hang the script.
func closeInherited() []*os.File {
	entries, _ := os.ReadDir("/proc/self/fd")
	highest := 2
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			highest = max(highest, fd)
		}
	}
	return make([]*os.File, highest-2)
}

// logTail returns the last lines written to the log after the offset from.
func logTail(path string, from int64) string {
	log, err := os.Open(path)
	if err != nil {
		return err.Error()
	}
	defer log.Close()
	if end, err := log.Seek(0, io.SeekEnd); err == nil {
		from = max(from, end-logTailBytes)
	}
	data, _ := io.ReadAll(io.NewSectionReader(log, from, logTailBytes))
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")
	return "  " + strings.Join(lines[max(0, len(lines)-logTailLines):], "\n  ")
}
