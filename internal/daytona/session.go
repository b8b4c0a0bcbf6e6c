//go:build linux

package daytona

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/adapter"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
	"github.com/paddock-sandbox/paddock/internal/saved"
)

const (
	sessionsFolder = "/tmp/.daytona-sessions"
	sessionTag     = "daytona-session:"
	maxSessionName = 256
	maxListed      = 1000
)

// session is a shell in the guest, which reads a line for each command. The commands' text,
// output and status are files in its folder, so the daemon keeps nothing.
type session struct {
	*call
	name string
}

// folder is safe in a shell's line, whatever the name.
func (s session) folder() string {
	return fmt.Sprintf("%s/%.12x", sessionsFolder, sha256.Sum256([]byte(s.name)))
}

func (s session) shell() wire.Selector { return wire.Selector{Tag: sessionTag + s.name} }

func inSession(serve func(session) (any, error)) func(*call) (any, error) {
	return func(c *call) (any, error) {
		s := session{c, c.R.PathValue("session")}
		_, err := c.OnFile(wire.OpStat, c.File("", s.folder()))
		if api.IsKind(err, api.NotFound) {
			err = api.Errorf(api.NotFound, "session %.100q was not found", s.name)
		}
		if err != nil {
			return nil, err
		}
		return serve(s)
	}
}

// liveSessions names those whose shell runs.
func liveSessions(c *call) (names []string, _ error) {
	running, err := adapter.Await(c, func(agent *guestclient.Client) (guestclient.Pending[[]wire.Shared], error) {
		return agent.ListShared(c)
	})
	for _, process := range running {
		if name, ok := strings.CutPrefix(process.Tag, sessionTag); ok {
			names = append(names, name)
		}
	}
	return names, err
}

func createSession(c *call) (any, error) {
	var request struct{ SessionID string }
	if err := c.Read(&request); err != nil {
		return nil, err
	}
	s := session{c, request.SessionID}
	live, err := liveSessions(c)
	switch {
	case err != nil:
		return nil, err
	case s.name == "" || s.name == "entrypoint" || len(s.name) > maxSessionName:
		return nil, api.Errorf(api.Invalid, "a session's id has 1 to %d bytes, and is not \"entrypoint\"", maxSessionName)
	case slices.Contains(live, s.name):
		return nil, api.Errorf(api.Conflict, "session %q already exists", s.name)
	}
	if _, err := c.OnFile(wire.OpRemove, c.File("", s.folder())); err != nil {
		return nil, err
	}
	if err := c.MakeDir(c.File("", s.folder())); err != nil {
		return nil, err
	}
	listener, err := adapter.Ask(c, func(agent *guestclient.Client) (*guestclient.Listener, error) {
		shell := api.Command{Shell: true, Stdin: true, Workdir: api.Text(adapter.Resolve(c.Box.Workdir, ""))}
		return agent.StartShared(c, shell, wire.Shared{Selector: s.shell()})
	})
	if err == nil {
		listener.Close()
	}
	return nil, err
}

func listSessions(c *call) (any, error) {
	names, err := liveSessions(c)
	if err != nil {
		return nil, err
	}
	all, room := []object{}, adapter.MaxHeld
	for _, name := range names {
		described, err := session{c, name}.describe(&room)
		if err == nil {
			err = c.Hold(adapter.MaxHeld - room)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, described)
	}
	return all, nil
}

func (s session) info() (any, error) {
	room := adapter.MaxHeld
	described, err := s.describe(&room)
	return described, cmp.Or(err, s.Hold(adapter.MaxHeld-room))
}

// describe takes what it holds from room.
func (s session) describe(room *int) (object, error) {
	entries, err := listFolder(s.call, s.File("", s.folder()))
	if err != nil {
		return nil, err
	}
	commands := []object{}
	for _, entry := range entries {
		id, isScript := strings.CutSuffix(path.Base(entry.Path), scriptFile)
		if !isScript || !jobID.MatchString(id) {
			continue
		}
		described, size, err := job{s, id}.describe()
		if err != nil {
			return nil, err
		}
		if *room -= size + len(id); *room < 0 || len(commands) == maxListed {
			return nil, api.Errorf(api.Invalid, "session %.100q has more than %d commands, or too long ones, to list", s.name, maxListed).WithHint("Ask for one by its id.")
		}
		commands = append(commands, described)
	}
	return object{"sessionId": s.name, "commands": commands}, nil
}

func (s session) steer(request wire.Steer) (bool, error) {
	request.Selector = s.shell()
	return adapter.Ask(s.call, func(agent *guestclient.Client) (bool, error) { return agent.Steer(s, request) })
}

func (s session) remove() (any, error) {
	if _, err := s.steer(wire.Steer{Signal: "KILL"}); err != nil && !api.IsKind(err, api.NotFound) {
		return nil, err
	}
	_, err := s.OnFile(wire.OpRemove, s.File("", s.folder()))
	return nil, err
}

func (s session) errEnded() error {
	return api.Errorf(api.Conflict, "the shell of session %.100q has ended", s.name).WithHint("Create the session again.")
}

func (s session) execute() (any, error) {
	var request struct {
		Command         string
		RunAsync, Async bool
		// Input is never echoed.
		SuppressInputEcho bool
	}
	if err := s.Read(&request); err != nil {
		return nil, err
	}
	j, async := job{s, fmt.Sprintf("%016x%s", time.Now().UnixNano(), saved.NewID())}, request.RunAsync || request.Async
	if err := j.submit(request.Command, async); err != nil || async {
		return object{"cmdId": j.id}, err
	}
	status, err := j.await(func() error { return nil })
	if err != nil {
		return nil, err
	}
	reply, err := j.output()
	if err != nil {
		return nil, err
	}
	reply["cmdId"], reply["exitCode"] = j.id, status
	return reply, nil
}
