//go:build linux

// Package fileserver is the process that serves one sandbox's files to its
// gVisor kernel, in place of runsc's gofer. It also holds the host's end of the
// link, which would otherwise close for good with the daemon.
package fileserver

import (
	"io"

	"gvisor.dev/gvisor/pkg/lisafs"
	"gvisor.dev/gvisor/pkg/unet"

	"github.com/paddock-sandbox/paddock/internal/disk"
	"github.com/paddock-sandbox/paddock/internal/driver/diskserver"
	"github.com/paddock-sandbox/paddock/internal/driver/diskserver/serverconfig"
)

// Run serves until the kernel has gone.
func Run() error {
	_, trees, err := diskserver.Open()
	if err != nil {
		return err
	}
	go answerRequests(trees[0].Root)
	return serve(trees)
}

func serve(trees []*diskserver.Tree) error {
	options := lisafs.ConnectionOpts{
		WalkStatSupported: true, SetAttrOnDeleted: true, AllocateOnDeleted: true, OpenOnDeleted: true,
	}
	var servers []*lisafs.Server
	for i, tree := range trees {
		socket, err := unet.NewSocket(serverconfig.FirstMountFD + i)
		if err != nil {
			return err
		}
		server := lisafs.NewServer()
		conn, err := server.CreateConnection(socket, "/", options, &mount{tree.Root, tree.Quota})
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
	for {
		diskserver.AnswerOne(func(request string, _ io.Writer) ([]int, error) {
			if request == serverconfig.GetLink {
				return []int{serverconfig.LinkFD}, nil
			}
			return nil, diskserver.Pin(root, request)
		})
	}
}
