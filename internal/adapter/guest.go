//go:build linux

package adapter

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

// Ask makes a call to the sandbox's agent. It wakes one that was paused for being idle, and starts none.
func Ask[T any](c *Call, do func(*guestclient.Client) (T, error)) (result T, _ error) {
	agent, release, err := c.Control.Sandboxes.RunningAgent(c, c.Box.ID)
	if err != nil {
		return result, err
	}
	defer release()
	return do(agent)
}

// Await is Ask for a call whose answer comes later.
func Await[T any](c *Call, begin func(*guestclient.Client) (guestclient.Pending[T], error)) (result T, _ error) {
	finish, err := Ask(c, begin)
	if err != nil {
		return result, err
	}
	return finish()
}

// Run runs a command to its end. Unless it is detached, it is killed if the caller leaves.
func (c *Call) Run(command api.Command, streams guestclient.Streams) (*api.Exit, error) {
	return Ask(c, func(agent *guestclient.Client) (*api.Exit, error) { return agent.Run(c, command, streams) })
}

// File names a file of the sandbox's user. A relative path starts at from, or else at the user's home.
func (c *Call) File(from, name string) wire.File {
	return wire.File{Path: Resolve(from, name), User: c.Box.Access.User}
}

// Resolve has a relative path start at from, or else at the user's home.
func Resolve(from, name string) string {
	if path.IsAbs(name) || name == "~" || strings.HasPrefix(name, "~/") {
		return name
	}
	return strings.TrimSuffix(cmp.Or(from, "~")+"/"+name, "/")
}

// OnFile makes one of the calls OpStat, OpMakeDir, OpMove and OpRemove.
func (c *Call) OnFile(op wire.Op, file wire.File) (wire.Entry, error) {
	return Ask(c, func(agent *guestclient.Client) (wire.Entry, error) { return agent.OnFile(c, op, file) })
}

// MakeDir makes a folder and those above it, unless it is there.
func (c *Call) MakeDir(file wire.File) error {
	_, err := Ask(c, func(agent *guestclient.Client) (wire.Entry, error) {
		entry, err := agent.OnFile(c, wire.OpMakeDir, file)
		if api.IsKind(err, api.Conflict) {
			err = nil
		}
		return entry, err
	})
	return err
}

// Open opens a regular file, for the caller to close.
func (c *Call) Open(file wire.File) (*guestclient.File, error) {
	return Ask(c, func(agent *guestclient.Client) (*guestclient.File, error) { return agent.OpenFile(c, file) })
}

// Variables turns a command's variables into pairs.
func Variables(env map[string]string) (pairs []api.Text, _ error) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if name == "" || strings.Contains(name, "=") {
			return nil, api.Errorf(api.Invalid, "%.100q cannot be a variable's name", name)
		}
		pairs = append(pairs, api.Text(name+"="+env[name]))
	}
	return pairs, nil
}
