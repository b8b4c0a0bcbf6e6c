//go:build linux

package disk

import (
	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/layer"
)

// XattrNode is a Node that has extended attributes, as those of a layered disk do.
type XattrNode interface {
	Xattrs() (layer.Xattrs, error)
	// EditXattrs stores the attributes as edit leaves them, unless it fails.
	EditXattrs(edit func(layer.Xattrs) error) error
}

func (n *unionNode) Xattrs() (layer.Xattrs, error) {
	n.fs.lock()
	defer n.fs.mu.Unlock()
	return n.xattrs()
}

func (n *unionNode) canHaveXattrs() bool { return !n.attr.IsSymlink() && n != n.fs.root }

func (n *unionNode) xattrs() (layer.Xattrs, error) {
	if n.level == n.fs.bottom || !n.canHaveXattrs() {
		return nil, nil
	}
	fd, err := n.file()
	if err != nil {
		return nil, err
	}
	return layer.GetXattrs(fd)
}

func (n *unionNode) EditXattrs(edit func(layer.Xattrs) error) error {
	n.fs.lock()
	defer n.fs.mu.Unlock()
	if !n.canHaveXattrs() {
		return unix.EPERM
	}
	xattrs, err := n.xattrs()
	if err != nil {
		return err
	}
	if xattrs == nil {
		xattrs = layer.Xattrs{}
	}
	if err := edit(xattrs); err != nil {
		return err
	}
	if err := n.copyUp(true); err != nil {
		return err
	}
	fd, err := n.file()
	if err != nil {
		return err
	}
	return layer.SetXattrs(fd, xattrs)
}

func (n *unionNode) copyXattrs(to int) error {
	xattrs, err := n.xattrs()
	if err != nil || len(xattrs) == 0 {
		return err
	}
	return layer.SetXattrs(to, xattrs)
}

// dropCapability takes a program's privileges away before it is changed, as Linux
// does. The node is in the top layer. A guest cannot give any, so one look is enough.
func (n *unionNode) dropCapability() error {
	if n.unprivileged {
		return nil
	}
	xattrs, err := n.xattrs()
	if _, has := xattrs[layer.Capability]; has {
		delete(xattrs, layer.Capability)
		err = layer.SetXattrs(n.fd, xattrs)
	}
	n.unprivileged = err == nil
	return err
}
