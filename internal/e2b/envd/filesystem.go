//go:build linux

package envd

import (
	"io/fs"
	"path"
	"strconv"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

// metadataPrefix begins the names of the extended attributes that hold a file's metadata.
const metadataPrefix = "user.e2b."

type pathRequest struct {
	Path  string
	Depth uint32
}

type entryInfo struct {
	Name          string            `json:"name"`
	Type          string            `json:"type,omitempty"`
	Path          string            `json:"path"`
	Size          string            `json:"size"`
	Mode          uint32            `json:"mode"`
	Permissions   string            `json:"permissions"`
	Owner         string            `json:"owner"`
	Group         string            `json:"group"`
	ModifiedTime  time.Time         `json:"modifiedTime"`
	SymlinkTarget string            `json:"symlinkTarget,omitempty"`
	IsSymlink     bool              `json:"isSymlink,omitempty"`
	Metadata      map[string]string `json:"metadata,omitempty"`
}

// infoOf gives a link the type and mode of what it leads to, if that is there.
func infoOf(entry wire.Entry) entryInfo {
	own := fs.FileMode(entry.Mode)
	mode := own
	if entry.TargetMode != nil {
		mode = fs.FileMode(*entry.TargetMode)
	}
	types := map[fs.FileMode]string{0: "FILE_TYPE_FILE", fs.ModeDir: "FILE_TYPE_DIRECTORY", fs.ModeSymlink: "FILE_TYPE_SYMLINK"}
	return entryInfo{
		Name: path.Base(entry.Path), Type: types[mode.Type()], Path: entry.Path, Size: strconv.FormatInt(entry.Size, 10),
		Mode: uint32(mode.Perm()), Permissions: own.String(), Owner: entry.Owner, Group: entry.Group, ModifiedTime: entry.Modified.UTC(),
		SymlinkTarget: entry.Target, IsSymlink: own.Type() == fs.ModeSymlink, Metadata: entry.Attributes,
	}
}

func (c *call) file(path string) wire.File {
	return wire.File{Path: c.fromHome(path), User: c.user, AttributePrefix: metadataPrefix}
}

func (c *call) onFile(op wire.Op, file wire.File) (object, error) {
	entry, err := ask(c, func(agent *guestclient.Client) (wire.Entry, error) { return agent.OnFile(c.ctx, op, file) })
	return object{"entry": infoOf(entry)}, err
}

func (c *call) stat(request pathRequest) (object, error) {
	return c.onFile(wire.OpStat, c.file(request.Path))
}

func (c *call) makeDir(request pathRequest) (object, error) {
	return c.onFile(wire.OpMakeDir, c.file(request.Path))
}

// errNoPath keeps a slip of the caller's from costing the whole working folder.
var errNoPath = api.Errorf(api.Invalid, "the path is empty")

func (c *call) move(request struct{ Source, Destination string }) (object, error) {
	if request.Source == "" || request.Destination == "" {
		return nil, errNoPath
	}
	file := c.file(request.Source)
	file.To = request.Destination
	return c.onFile(wire.OpMove, file)
}

func (c *call) remove(request pathRequest) (object, error) {
	if request.Path == "" {
		return nil, errNoPath
	}
	_, err := c.onFile(wire.OpRemove, c.file(request.Path))
	return object{}, err
}

func (c *call) listDir(request pathRequest) (object, error) {
	file := c.file(request.Path)
	file.Depth = int(request.Depth)
	entries, err := collect(c, func(agent *guestclient.Client) (guestclient.Pending[[]wire.Entry], error) {
		return agent.ListDir(c.ctx, file)
	})
	infos := make([]entryInfo, len(entries))
	for i, entry := range entries {
		infos[i] = infoOf(entry)
	}
	return object{"entries": infos}, err
}
