//go:build linux

package cgroup

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"
)

const systemdTimeout = 5 * time.Second

func systemdRuns() bool { return exists("/run/systemd", "system") }

// delegated reports whether systemd has marked the cgroup as ours to manage.
func delegated(path string) bool {
	for _, name := range []string{"user.delegate", "trusted.delegate"} {
		if _, err := unix.Getxattr(path, name, nil); err == nil {
			return true
		}
	}
	return false
}

// enterScope has systemd move this process to a new delegated scope. The scope
// lasts while any process is in it, so sandboxes outlive the daemon there.
func enterScope() error {
	ctx, cancel := context.WithTimeout(context.Background(), systemdTimeout)
	defer cancel()
	conn, err := connectSystemd(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	done := make(chan string, 1)
	name := prefix + rand.Text()[:10] + ".scope"
	_, err = conn.StartTransientUnitContext(ctx, name, "fail", []systemd.Property{
		systemd.PropDescription("Paddock's daemon and sandboxes"),
		systemd.PropPids(uint32(os.Getpid())),
		{Name: "Delegate", Value: dbus.MakeVariant(true)},
		// Each sandbox has a cap of its own; a shared one would let one starve the rest.
		{Name: "TasksMax", Value: dbus.MakeVariant(^uint64(0))},
		{Name: "CollectMode", Value: dbus.MakeVariant("inactive-or-failed")},
	}, done)
	if err != nil {
		return err
	}
	select {
	case result := <-done:
		if result != "done" {
			return fmt.Errorf("starting %s: %s", name, result)
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// connectSystemd reaches this user's manager. It names the socket itself,
// because the library would launch a session bus where it finds none.
func connectSystemd(ctx context.Context) (*systemd.Conn, error) {
	if os.Geteuid() == 0 {
		return systemd.NewWithContext(ctx)
	}
	uid := strconv.Itoa(os.Geteuid())
	address := "unix:path=" + filepath.Join("/run/user", uid, "bus")
	return systemd.NewConnection(func() (*dbus.Conn, error) {
		return dbus.Connect(address, dbus.WithContext(ctx), dbus.WithAuth(dbus.AuthExternal(uid)))
	})
}
