//go:build linux

// Package diskserver is what the processes that serve a sandbox's files have in
// common, whichever protocol its kernel speaks: their confinement, and their requests.
package diskserver

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
	"gvisor.dev/gvisor/pkg/log"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/disk"
	"github.com/paddock-sandbox/paddock/internal/driver/diskserver/serverconfig"
)

// Tree is the layered disk, a share or a volume.
type Tree struct {
	Root  disk.Node
	Quota *disk.Quota
}

// Open confines this process for good, and returns the disk and then each share.
func Open() (config serverconfig.Config, trees []*Tree, err error) {
	// A hostile kernel could otherwise fill the host's disk with warnings.
	log.SetTarget(&log.Writer{Next: discard{}})
	unix.Umask(0)
	configFile := os.NewFile(serverconfig.ConfigFD, "config")
	if err := errors.Join(json.NewDecoder(configFile).Decode(&config), configFile.Close()); err != nil {
		return config, nil, fmt.Errorf("reading the file server's configuration: %w", err)
	}
	own, err := enterStage(config)
	if err == nil {
		err = dropPrivileges()
	}
	if err == nil {
		trees, err = openTrees(config, own)
	}
	if err == nil {
		err = restrictSyscalls(own)
	}
	return config, trees, err
}

type discard struct{}

func (discard) Write(p []byte) (int, error) { return len(p), nil }

func openTrees(config serverconfig.Config, own disk.OwnFDs) ([]*Tree, error) {
	sources := stagedSources(config)
	topFD, err := unix.Open(sources[0].Path, unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", config.Layers[0], err)
	}
	quota := disk.NewQuota(config.DiskBytes, topFD, endOnOverrun(fmt.Sprintf("%s of %d MiB", api.ReasonOverDiskSize, config.DiskBytes>>20)))
	root, err := disk.OpenUnion(disk.UnionConfig{
		Sources: sources, Binds: config.Binds, Fixed: config.Fixed, ReadOnly: config.ReadOnly, Owner: &config.Owner,
		Restoring:   config.Restoring,
		ImageLevels: len(config.ImageLayers),
	}, quota, own)
	if err != nil {
		return nil, err
	}
	trees := []*Tree{{Root: root, Quota: quota}}
	for i, share := range config.Shares {
		tree, err := openShare(config, i, quota, own)
		if err != nil {
			return nil, fmt.Errorf("sharing %s: %w", share.Source, err)
		}
		disk.SetOwner(tree.Root, config.Owner)
		trees = append(trees, tree)
	}
	return trees, nil
}

func openShare(config serverconfig.Config, i int, quota *disk.Quota, own disk.OwnFDs) (_ *Tree, err error) {
	m, share := &Tree{Quota: quota}, config.Shares[i]
	limit, isVolume := config.VolumeBytes[i]
	if !isVolume {
		m.Root, err = disk.OpenShare(stagedShare(i), share, quota, own)
		return m, err
	}
	reason := fmt.Sprintf("it wrote past the %d MiB of the volume at %s", limit>>20, share.Target)
	m.Root, m.Quota, err = disk.OpenVolume(stagedShare(i), share.Writable, limit, own, endOnOverrun(reason))
	return m, err
}

// endOnOverrun ends the server, whose last words are the sandbox's reason.
func endOnOverrun(reason string) func(hostIsFull bool) {
	return func(hostIsFull bool) {
		if hostIsFull {
			fmt.Fprintln(os.Stderr, api.ReasonHostDisk)
		} else {
			fmt.Fprintln(os.Stderr, reason)
		}
		os.Exit(1)
	}
}

// AnswerOne takes the daemon's next request. Answer returns the descriptors to
// send along, or else writes a stream of its own.
func AnswerOne(answer func(request string, stream io.Writer) (fds []int, err error)) {
	fd, _, err := unix.Accept4(serverconfig.ControlFD, unix.SOCK_CLOEXEC)
	if err != nil {
		_ = unix.Nanosleep(&unix.Timespec{Nsec: 10e6}, nil) // out of descriptors, most likely
		return
	}
	conn := os.NewFile(uintptr(fd), "request")
	defer conn.Close()
	buf := make([]byte, 256)
	n, _ := conn.Read(buf)
	fds, err := answer(string(buf[:n]), conn)
	text, rights := serverconfig.Done, []byte(nil)
	if err != nil {
		text = err.Error()
	} else if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	_ = unix.Sendmsg(fd, []byte(text), rights, nil, unix.MSG_NOSIGNAL)
}

// Pin carries out a request to pin, and refuses any other.
func Pin(root disk.Node, request string) error {
	name, ok := strings.CutPrefix(request, serverconfig.Pin)
	if !ok {
		return errors.New("unknown request")
	}
	return disk.Pin(root, name)
}
