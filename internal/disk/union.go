//go:build linux

package disk

import (
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/layer"
)

const (
	// top is the level of the one layer that is written.
	top = 0
	// MaxDepth is how deep folders may nest.
	MaxDepth = 2048
	// lowerInoBit sets made-up inode numbers apart from the top layer's own.
	lowerInoBit = 1 << 62
	// maxOpenNodes bounds the descriptors that are kept for speed alone.
	maxOpenNodes = 512
)

// UnionConfig describes a layered disk.
type UnionConfig struct {
	// Sources are the layers, topmost first, and then a plain tree of host paths.
	Sources []layer.Source
	// ImageLevels is how many of the lowest layers are an image's, whose hard links show.
	ImageLevels int
	// Binds say whose the files are in each part of that tree.
	Binds []image.Bind
	// Owner, if set, takes the default user's place as the owner of binds.
	Owner *image.Account
	// Fixed folders cannot be removed or renamed, and ReadOnly ones not changed.
	Fixed, ReadOnly []string
	// Restoring is set for a guest that goes on from its saved memory.
	Restoring bool
}

// union is a stack of layers, with changes copied up into the top one.
type union struct {
	quota       *Quota
	own         OwnFDs
	topPath     string
	root        *unionNode
	imageLevels int
	owner       image.Account

	// io is held shared across reads, writes and syncs, and alone by Pin. It comes before mu.
	io sync.RWMutex

	// mu guards the fields below and every unionNode. It is not held across
	// reads, writes and syncs of file content. Quota's lock comes after it.
	mu      sync.Mutex
	bottom  int // the level of the plain tree
	work    int // the top layer's folder in which changes are put together
	serial  uint64
	open    map[*unionNode]struct{}
	orphans map[*unionNode]struct{} // removed, and still referred to
	origins map[uint64]uint64       // a copy's host inode to the number the guest knows
	flush   flushState
	links   map[int]map[uint64][][]string // by height and host inode, the paths of an image's linked files
}

// unionNode is one name in a union.
type unionNode struct {
	fs       *union
	parent   *unionNode // nil for the root, and once removed
	name     string
	children map[string]*unionNode
	refs     int // callers' and children's
	rule     *rule
	marks    mark

	attr  layer.Attr
	level int
	ino   uint64
	// pathHash numbers the files below the top layer, so that host files with
	// several names do not share what is written to one.
	pathHash uint64
	removed  bool

	dir    *layer.Dir // a folder's descriptors, while open
	fd     int        // a file's descriptor while open; always open once removed
	busy   int        // calls that use fd outside the lock
	stale  []int      // descriptors that a busy call may still be using
	charge *charge    // for a regular file in the top layer
	// lentLower is set when the guest's kernel may hold a descriptor of the file
	// as it was before being copied up.
	lentLower bool
	// lent is set once it has been given any descriptor, and lentWritable one that can write.
	lent, lentWritable bool
	unprivileged       bool // known to have no capability
}

// OpenUnion returns the root of a layered disk, and charges quota for what the
// top layer already holds.
func OpenUnion(config UnionConfig, quota *Quota, own OwnFDs) (Node, error) {
	dir, err := layer.Open(config.Sources...)
	if err != nil {
		return nil, err
	}
	fs := &union{
		quota: quota, own: own, topPath: config.Sources[top].Path, orphans: map[*unionNode]struct{}{}, bottom: len(config.Sources) - 1,
		open: map[*unionNode]struct{}{}, origins: map[uint64]uint64{}, owner: image.Image{Account: config.Owner}.Owner(),
		imageLevels: config.ImageLevels, links: map[int]map[uint64][][]string{},
	}
	openWork := layer.ResetWorkDir
	if config.Restoring {
		openWork = layer.OpenWorkDir
	}
	if fs.work, err = openWork(dir.FD(top)); err != nil {
		dir.Close()
		return nil, fmt.Errorf("clearing the disk's work folder: %w", err)
	}
	if err := fs.chargeExisting(dir.FD(top)); err != nil {
		dir.Close()
		return nil, fmt.Errorf("measuring the disk: %w", err)
	}
	fs.root = &unionNode{
		fs: fs, refs: 1, rule: unionRules(config), marks: fixed, dir: dir, fd: -1,
		attr: layer.Attr{Mode: unix.S_IFDIR | 0o755}, ino: lowerInoBit,
	}
	return fs.root, nil
}

func unionRules(config UnionConfig) *rule {
	rules := &rule{}
	rules.at(layer.WorkDir).marks |= hidden
	for _, bind := range config.Binds {
		if bind.UserOwned {
			rules.at(bind.Target).marks |= userOwned
		} else {
			rules.at(bind.Target).marks |= publicOnly
		}
	}
	for _, path := range config.Fixed {
		rules.at(path).marks |= fixed
	}
	for _, path := range config.ReadOnly {
		rules.at(path).marks |= fixed | readOnly
	}
	return rules
}

func (fs *union) chargeExisting(topFD int) error {
	linked := map[uint64]bool{}
	fs.quota.add(-BlockSize) // the work folder is not the guest's
	return layer.Survey(topFD, func(st *unix.Stat_t) {
		fs.quota.add(BlockSize)
		if st.Mode&unix.S_IFMT != unix.S_IFREG || linked[st.Ino] {
			return
		}
		if st.Nlink > 1 {
			linked[st.Ino] = true
		}
		fs.quota.add(dataCost(st.Size))
	})
}

// lock begins an operation. Descriptors are closed only here, so those that an
// operation opens stay good until it unlocks.
func (fs *union) lock() {
	fs.mu.Lock()
	if len(fs.open) > maxOpenNodes {
		fs.closeIdle()
	}
}

func (fs *union) closeIdle() {
	for n := range fs.open {
		if n.busy == 0 {
			n.closeFDs()
		}
	}
}

func (n *unionNode) closeFDs() {
	if n.dir != nil {
		n.dir.Close()
	}
	closeFD(n.fd)
	n.dir, n.fd = nil, -1
	delete(n.fs.open, n)
}

func (n *unionNode) Release() {
	n.fs.lock()
	defer n.fs.mu.Unlock()
	n.unref()
}

func (n *unionNode) unref() {
	for n != nil {
		if n.refs--; n.refs > 0 {
			return
		}
		n.closeFDs()
		if n.charge != nil {
			n.fs.quota.release(n.charge)
		}
		delete(n.fs.orphans, n)
		if n.parent != nil {
			delete(n.parent.children, n.name)
		}
		n = n.parent
	}
}

// openDir returns a folder's descriptors.
func (n *unionNode) openDir() (*layer.Dir, error) {
	switch {
	case !n.attr.IsDir():
		return nil, unix.ENOTDIR
	case n.removed:
		return nil, unix.ENOENT
	case n.dir != nil:
		return n.dir, nil
	}
	parent, err := n.parent.openDir()
	if err != nil {
		return nil, err
	}
	if n.dir, err = parent.OpenDir(n.name); err != nil {
		return nil, err
	}
	n.fs.open[n] = struct{}{}
	return n.dir, nil
}

// find looks a name up in an open folder, from level down, under the rules.
func (n *unionNode) find(level int, name string) (layer.Entry, error) {
	if n.rule.child(name).has(hidden) {
		return layer.Entry{}, unix.ENOENT
	}
	entry, err := n.dir.LookupFrom(level, name)
	if err != nil {
		return entry, err
	}
	return entry, n.admit(&entry)
}

// admit gives a host file its owner, or refuses it.
func (n *unionNode) admit(entry *layer.Entry) error {
	if entry.Level != n.fs.bottom {
		return nil
	}
	marks := n.marks.below(n.rule.child(entry.Name))
	if marks&userOwned != 0 {
		entry.UID, entry.GID = n.fs.owner.UID, n.fs.owner.GID
	}
	needed := uint32(unix.S_IROTH)
	if entry.IsDir() {
		needed |= unix.S_IXOTH
	}
	if marks&publicOnly != 0 && entry.Mode&needed != needed {
		return unix.ENOENT
	}
	return nil
}

func (n *unionNode) Lookup(name string) (Node, Stat, error) {
	n.fs.lock()
	defer n.fs.mu.Unlock()
	return asNode(n.child(name))
}

func asNode[T Node](node T, stat Stat, err error) (Node, Stat, error) {
	if err != nil {
		return nil, Stat{}, err
	}
	return node, stat, nil
}

// child returns a new reference to the node for name.
func (n *unionNode) child(name string) (*unionNode, Stat, error) {
	if _, err := n.openDir(); err != nil {
		return nil, Stat{}, err
	}
	entry, err := n.find(top, name)
	if err != nil {
		return nil, Stat{}, err
	}
	child := n.children[name]
	if child == nil {
		if entry.IsDir() && n.depth() >= MaxDepth {
			return nil, Stat{}, unix.ENAMETOOLONG
		}
		child = n.newChild(entry)
	}
	child.refs++
	return child, child.statOf(&entry.Host), nil
}

func (n *unionNode) newChild(entry layer.Entry) *unionNode {
	child := &unionNode{
		fs: n.fs, attr: entry.Attr, level: entry.Level, fd: -1,
		ino: n.inoOf(entry), pathHash: hashName(n.pathHash, entry.Name),
	}
	if entry.Level == top && entry.IsRegular() {
		child.charge = n.fs.quota.hold(&entry.Host)
	}
	child.rule = n.rule.child(entry.Name)
	child.marks = n.marks.below(child.rule)
	n.attach(child, entry.Name)
	return child
}

func (n *unionNode) attach(child *unionNode, name string) {
	if n.children == nil {
		n.children = map[string]*unionNode{}
	}
	child.parent, child.name = n, name
	n.children[name] = child
	n.refs++
}

func (n *unionNode) detach() {
	parent := n.parent
	delete(parent.children, n.name)
	n.parent = nil
	parent.unref()
}

func (n *unionNode) depth() int {
	depth := 0
	for ; n.parent != nil; n = n.parent {
		depth++
	}
	return depth
}

// hashName is FNV-1a, over a slash and name.
func hashName(hash uint64, name string) uint64 {
	const prime = 1099511628211
	hash = (hash ^ '/') * prime
	for i := range len(name) {
		hash = (hash ^ uint64(name[i])) * prime
	}
	return hash
}

func (n *unionNode) inoOf(entry layer.Entry) uint64 {
	if child := n.children[entry.Name]; child != nil {
		return child.ino
	}
	if entry.IsRegular() && n.fs.isLinked(entry.Level, &entry.Host) {
		return linkedIno(&entry.Host)
	}
	if entry.Level != top {
		// The height tells a file from the one that had its name before a Pin.
		height := uint64(n.fs.bottom - entry.Level)
		return hashName(hashName(n.pathHash, entry.Name)^height<<8, "")&(lowerInoBit-1) | lowerInoBit
	}
	if origin, ok := n.fs.origins[entry.Host.Ino]; ok {
		return origin
	}
	return entry.Host.Ino
}

func (n *unionNode) Stat() (Stat, error) {
	n.fs.lock()
	defer n.fs.mu.Unlock()
	var st unix.Stat_t
	if err := n.hostStat(&st); err != nil {
		return Stat{}, err
	}
	return n.statOf(&st), nil
}

func (n *unionNode) hostStat(st *unix.Stat_t) error {
	switch {
	case n.fd >= 0:
		return unix.Fstat(n.fd, st)
	case n.parent == nil:
		return unix.Fstat(n.dir.FD(top), st)
	}
	parent, err := n.parent.openDir()
	if err != nil {
		return err
	}
	return unix.Fstatat(parent.FD(n.level), n.name, st, unix.AT_SYMLINK_NOFOLLOW)
}

func (n *unionNode) statOf(st *unix.Stat_t) Stat {
	stat := hostStat(st, n.attr)
	stat.Ino = n.ino
	if n.level != top {
		// Bases share files by hard links, which must not show.
		stat.Atime, stat.Ctime = stat.Mtime, stat.Mtime
		if !n.attr.IsDir() && !n.fs.isLinked(n.level, st) {
			stat.Links = 1
		}
	}
	if n.attr.IsDir() {
		stat.Links += n.linksBelow()
	}
	return stat
}

// linksBelow errs high: tools skip the subfolders of a folder with too few links.
func (n *unionNode) linksBelow() (links uint32) {
	if n.parent == nil {
		return 64
	}
	if _, err := n.parent.openDir(); err != nil {
		return 0
	}
	for level := n.level + 1; level <= n.fs.bottom; {
		entry, err := n.parent.find(level, n.name)
		if err != nil || !entry.IsDir() {
			break
		}
		links += uint32(entry.Host.Nlink)
		level = entry.Level + 1
	}
	return links
}

func (n *unionNode) List() ([]Entry, error) {
	n.fs.lock()
	defer n.fs.mu.Unlock()
	return n.list()
}

func (n *unionNode) list() ([]Entry, error) {
	dir, err := n.openDir()
	if err != nil {
		return nil, err
	}
	found, err := dir.List()
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, 0, len(found))
	for _, entry := range found {
		if !n.rule.child(entry.Name).has(hidden) && n.admit(&entry) == nil {
			entries = append(entries, Entry{Name: entry.Name, Ino: n.inoOf(entry), Type: entry.Type()})
		}
	}
	return entries, nil
}

// existsBelow reports whether name would come back if the top layer had nothing for it.
func (n *unionNode) existsBelow(name string) (bool, error) {
	_, err := n.find(top+1, name)
	if errors.Is(err, unix.ENOENT) {
		return false, nil
	}
	return err == nil, err
}
