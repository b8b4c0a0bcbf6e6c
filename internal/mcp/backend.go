// Package mcp offers sandboxes to a model as tools of the Model Context Protocol.
//
// No tool takes an image, a limit, a rule, a secret or a path of the host, and none
// applies anything. A person chooses those when they set the server up.
package mcp

import (
	"context"
	"io"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
)

// Backend holds the sandboxes that one model may use. An id always comes from Reach.
type Backend interface {
	// Reach returns the id of the sandbox that a model has named, if it may use that one.
	// No name stands for the default sandbox.
	Reach(ctx context.Context, name string) (id string, err error)
	List(ctx context.Context) ([]api.Sandbox, error)
	Create(ctx context.Context) (id string, err error)
	Remove(ctx context.Context, id string) error
	Fork(ctx context.Context, id string, count int) ([]api.Sandbox, error)
	// Snapshot makes up the name, so that a model cannot take one that means an image to others.
	Snapshot(ctx context.Context, id string) (name string, err error)
	// Rollback takes only a snapshot that Snapshot made of that sandbox.
	Rollback(ctx context.Context, id, snapshot string) error
	// Expose says where a person reaches a port.
	Expose(ctx context.Context, id string, port int) (where string, err error)
	// Blocked lists what the network has refused.
	Blocked(ctx context.Context, id string, since time.Time) ([]api.NetBlocked, error)

	Exec(ctx context.Context, id string, command api.Command, streams client.Streams) (*api.Exit, error)
	Spawn(ctx context.Context, id string, command api.Command) (*api.Process, error)
	ReadTar(ctx context.Context, id string, request api.ArchiveRequest) (io.ReadCloser, error)
	WriteTar(ctx context.Context, id string, request api.ArchiveRequest, archive io.Reader) (api.CopyResult, error)
}

// Reviewer is a Backend whose sandboxes may hold a copy of a project.
type Reviewer interface {
	// Diff writes the unapplied changes to the paths, or to all, as a patch.
	Diff(ctx context.Context, id string, paths []string, to io.Writer) error
}

// Options fit the tools to a backend.
type Options struct {
	// About tells the model what its sandboxes hold, and how long they last.
	About string
	// Image is the name of the sandboxes' image. One with "desktop" in it brings the desktop's
	// tools, and one with "code-interpreter" has code run in that.
	Image string
	// Given is set if the model was handed a sandbox. It can then make none but forks.
	Given bool
	// Within, if set, gives each tool's call the context to run under. The function ends it.
	Within func(ctx context.Context, tool string) (context.Context, func())
	// Explain, if set, rewrites a failure before the model sees it.
	Explain func(error) error
}

// NoSandbox is the error for a sandbox that does not exist, or is not the model's.
func NoSandbox(name string) error {
	return api.Errorf(api.NotFound, "there is no sandbox %.100q", name).WithHint("list_sandboxes shows those that you can use.")
}

// NoSnapshot is NoSandbox for a snapshot.
func NoSnapshot(id, name string) error {
	return api.Errorf(api.NotFound, "sandbox %s has no snapshot %.100q", id, name).WithHint("Give a name that the snapshot tool returned for it.")
}

// NotYours is the error for removing a sandbox that the model was handed.
func NotYours(id string) error {
	return api.Errorf(api.Denied, "sandbox %s is the user's, and only they can remove it", id)
}
