//go:build linux

// Package fileserver is the process that serves one sandbox's files to its
// gVisor kernel, in place of runsc's gofer. It also holds the host's end of the
// link, which would otherwise close for good with the daemon.
package fileserver

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/lisafs"
	"gvisor.dev/gvisor/pkg/log"
	"gvisor.dev/gvisor/pkg/unet"

	"github.com/paddock-sandbox/paddock/internal/disk"
	"github.com/paddock-sandbox/paddock/internal/driver/gvisor/serverconfig"
)

// Run serves until the kernel has gone.
func Run() error {
	// A hostile kernel could otherwise fill the host's disk with warnings.
	log.SetTarget(&log.Writer{Next: discard{}})
	unix.Umask(0)
	var config serverconfig.Config
	configFile := os.NewFile(serverconfig.ConfigFD, "config")
	if err := errors.Join(json.NewDecoder(configFile).Decode(&config), configFile.Close()); err != nil {
		return fmt.Errorf("reading the file server's configuration: %w", err)
	}
	own, err := enterStage(config)
	if err != nil {
		return err
	}
	if err := dropPrivileges(); err != nil {
		return err
	}
	mounts, err := openMounts(config, own)
	if err != nil {
		return err
	}
	if err := restrictSyscalls(own); err != nil {
		return err
	}
	go answerRequests(mounts[0].root)
	return serve(mounts)
}

type discard struct{}

func (discard) Write(p []byte) (int, error) { return len(p), nil }

func openMounts(config serverconfig.Config, own disk.OwnFDs) ([]*mount, error) {
	sources := stagedSources(config)
	topFD, err := unix.Open(sources[0].Path, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", config.Layers[0], err)
	}
	quota := disk.NewQuota(config.DiskBytes, topFD, func() {
		fmt.Fprintf(os.Stderr, "it wrote past its disk limit of %d MiB\n", config.DiskBytes>>20)
		os.Exit(1)
	})
	root, err := disk.OpenUnion(disk.UnionConfig{
		Sources: sources, Binds: config.Binds, Fixed: config.Fixed, ReadOnly: config.ReadOnly, Owner: &config.Owner,
		Restoring:   config.Restoring,
		ImageLevels: len(config.ImageLayers),
	}, quota, own)
	if err != nil {
		return nil, err
	}
	mounts := []*mount{{root: root, quota: quota}}
	for i, share := range config.Shares {
		mount, err := openShare(config, i, quota, own)
		if err != nil {
			return nil, fmt.Errorf("sharing %s: %w", share.Source, err)
		}
		disk.SetOwner(mount.root, config.Owner)
		mounts = append(mounts, mount)
	}
	return mounts, nil
}

func openShare(config serverconfig.Config, i int, quota *disk.Quota, own disk.OwnFDs) (_ *mount, err error) {
	m, share := &mount{quota: quota}, config.Shares[i]
	limit, isVolume := config.VolumeBytes[i]
	if !isVolume {
		m.root, err = disk.OpenShare(stagedShare(i), share, quota, own)
		return m, err
	}
	m.root, m.quota, err = disk.OpenVolume(stagedShare(i), share.Writable, limit, own, func() {
		fmt.Fprintf(os.Stderr, "it wrote past the %d MiB of the volume at %s\n", limit>>20, share.Target)
		os.Exit(1)
	})
	return m, err
}

func serve(mounts []*mount) error {
	options := lisafs.ConnectionOpts{
		WalkStatSupported: true, SetAttrOnDeleted: true, AllocateOnDeleted: true, OpenOnDeleted: true,
	}
	var servers []*lisafs.Server
	for i, mount := range mounts {
		socket, err := unet.NewSocket(serverconfig.FirstMountFD + i)
		if err != nil {
			return err
		}
		server := lisafs.NewServer()
		conn, err := server.CreateConnection(socket, "/", options, mount)
		if err != nil {
			return err
		}
		server.StartConnection(conn)
		servers = append(servers, server)
	}
	// The root's connection lasts as long as the kernel; a guest can unmount a share.
	servers[0].Wait()
	return nil
}

func answerRequests(root disk.Node) {
	buf := make([]byte, 256)
	for {
		conn, _, err := unix.Accept4(serverconfig.ControlFD, unix.SOCK_CLOEXEC)
		if err != nil {
			_ = unix.Nanosleep(&unix.Timespec{Nsec: 10e6}, nil) // out of descriptors, most likely
			continue
		}
		n, _ := unix.Read(conn, buf)
		answer, rights := answerRequest(root, string(buf[:max(n, 0)]))
		_ = unix.Sendmsg(conn, []byte(answer), rights, nil, unix.MSG_NOSIGNAL)
		_ = unix.Close(conn)
	}
}

func answerRequest(root disk.Node, request string) (answer string, rights []byte) {
	if request == serverconfig.GetLink {
		return serverconfig.Done, unix.UnixRights(serverconfig.LinkFD)
	}
	name, ok := strings.CutPrefix(request, serverconfig.Pin)
	if !ok {
		return "unknown request", nil
	}
	if err := disk.Pin(root, name); err != nil {
		return err.Error(), nil
	}
	return serverconfig.Done, nil
}
