//go:build linux

package machine

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver"
)

// route is the kernel's rtentry.
type route struct {
	_                          uintptr
	destination, gateway, mask unix.RawSockaddrInet4
	flags                      uint16
	_                          [8]uintptr
}

// configureNetwork uses ioctls, which keep the program smaller than netlink would.
func configureNetwork() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	set := func(device string, request uint, fill func(*unix.Ifreq)) error {
		ifreq, err := unix.NewIfreq(device)
		if err != nil {
			return err
		}
		fill(ifreq)
		return unix.IoctlIfreq(fd, request, ifreq)
	}
	if err := errors.Join(
		set("lo", unix.SIOCSIFFLAGS, func(r *unix.Ifreq) { r.SetUint16(unix.IFF_UP) }),
		set("eth0", unix.SIOCSIFMTU, func(r *unix.Ifreq) { r.SetUint32(driver.LinkMTU) }),
		set("eth0", unix.SIOCSIFADDR, func(r *unix.Ifreq) { _ = r.SetInet4Addr(driver.GuestAddr.AsSlice()) }),
		set("eth0", unix.SIOCSIFNETMASK, func(r *unix.Ifreq) { _ = r.SetInet4Addr([]byte{255, 255, 255, 252}) }),
		set("eth0", unix.SIOCSIFFLAGS, func(r *unix.Ifreq) { r.SetUint16(unix.IFF_UP | unix.IFF_NOARP) }),
	); err != nil {
		return fmt.Errorf("setting up the network: %w", err)
	}
	anywhere := unix.RawSockaddrInet4{Family: unix.AF_INET}
	byDefault := &route{
		destination: anywhere, mask: anywhere, flags: unix.RTF_UP | unix.RTF_GATEWAY,
		gateway: unix.RawSockaddrInet4{Family: unix.AF_INET, Addr: driver.GatewayAddr.As4()},
	}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCADDRT, uintptr(unsafe.Pointer(byDefault))); errno != 0 {
		return fmt.Errorf("adding the route: %w", errno)
	}
	return nil
}
