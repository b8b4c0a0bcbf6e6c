//go:build linux

package disk

import (
	"errors"
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/layer"
)

// Pin renames the top layer of the union at root to name, and goes on over it
// with a new, empty one. The old layer then never changes, and no longer counts
// against the limit. Only files that are lent for writing are copied.
func Pin(root Node, name string) error {
	n, ok := root.(*unionNode)
	if !ok || !layer.ValidName(name) {
		return unix.EINVAL
	}
	fs := n.fs
	fs.io.Lock()
	defer fs.io.Unlock()
	fs.lock()
	defer fs.mu.Unlock()
	nodes := n.collect(nil)
	for orphan := range fs.orphans {
		nodes = append(nodes, orphan)
	}
	staying, err := classifyForPin(nodes)
	if err != nil {
		return err
	}
	topFD, err := fs.renewTop(name)
	if err != nil {
		return fmt.Errorf("making a new top layer: %w", err)
	}
	fs.closeIdle()
	n.dir.Push(topFD)
	fs.bottom++
	clear(fs.origins)
	for _, node := range nodes {
		if node != n && !staying[node] {
			node.sink()
		}
	}
	fs.quota.reset()
	for _, node := range nodes {
		if node.lentWritable {
			if err := node.copyUp(true); err != nil {
				return fmt.Errorf("copying the open file %s: %w", node.name, err)
			}
		}
	}
	return nil
}

// collect lists the node and all below it, parents first.
func (n *unionNode) collect(nodes []*unionNode) []*unionNode {
	nodes = append(nodes, n)
	for _, child := range n.children {
		nodes = child.collect(nodes)
	}
	return nodes
}

// classifyForPin returns the removed files that lie in no layer any more.
func classifyForPin(nodes []*unionNode) (staying map[*unionNode]bool, err error) {
	staying = map[*unionNode]bool{}
	for _, n := range nodes {
		if !n.lentWritable && (!n.removed || n.level != top) {
			continue
		}
		var st unix.Stat_t
		if err := n.hostStat(&st); err != nil {
			return nil, err
		}
		staying[n] = st.Nlink == 0
		if n.lentWritable && (st.Nlink > 1 || n.removed && st.Nlink > 0) {
			return nil, fmt.Errorf("%s is open for writing under several names", n.name)
		}
	}
	return staying, nil
}

// renewTop makes the new layer before it moves the old, so that a failure changes nothing.
func (fs *union) renewTop(pinned string) (topFD int, err error) {
	own, err := unix.Open(filepath.Dir(fs.topPath), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer closeFD(own)
	const fresh = "fresh"
	if err := errors.Join(layer.RemoveAllAt(own, fresh), unix.Mkdirat(own, fresh, 0o700)); err != nil {
		return -1, err
	}
	if topFD, err = unix.Openat(own, fresh, unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
		return -1, err
	}
	work, err := layer.ResetWorkDir(topFD)
	topName := filepath.Base(fs.topPath)
	if err == nil {
		err = unix.Renameat2(own, topName, own, pinned, unix.RENAME_NOREPLACE)
	}
	if err == nil {
		if err = unix.Renameat2(own, fresh, own, topName, 0); err != nil {
			_ = unix.Renameat2(own, pinned, own, topName, 0)
		}
	}
	if err != nil {
		closeFD(topFD)
		closeFD(work)
		return -1, err
	}
	closeFD(fs.work)
	fs.work = work
	return topFD, nil
}

// sink follows the node's layer one level down.
func (n *unionNode) sink() {
	n.level++
	n.lentLower = n.lent
	if n.parent != nil {
		n.pathHash = hashName(n.parent.pathHash, n.name) // it may have moved since it was looked up
	}
	if n.charge != nil && !n.lentWritable {
		n.fs.quota.release(n.charge)
		n.charge = nil
	}
}

// tradeWithCopy leaves a staged copy in the pinned layer, and stages the original,
// which the guest's kernel can still write. It exchanges the descriptor too.
func (n *unionNode) tradeWithCopy(staged string, copyFD int) (int, error) {
	closeFD(copyFD)
	parent, err := n.parent.openDir()
	if err != nil {
		return -1, err
	}
	var before unix.Stat_t
	if err := unix.Fstat(parent.FD(n.level), &before); err != nil {
		return -1, err
	}
	original, err := n.openFD(unix.O_RDWR)
	if err != nil {
		return -1, err
	}
	err = unix.Renameat2(n.fs.work, staged, parent.FD(n.level), n.name, unix.RENAME_EXCHANGE)
	_ = n.fs.own.setTimes(parent.FD(n.level), []unix.Timespec{before.Atim, before.Mtim})
	return original, err
}
