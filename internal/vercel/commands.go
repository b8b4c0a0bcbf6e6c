//go:build linux

package vercel

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/adapter"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
)

const linesType = "application/x-ndjson"

// command is a process that the guest's agent remembers, with its latest output. The agent does
// not keep its folder, so the id that the SDK gets has that after a dot, and the daemon keeps nothing.
type command struct {
	api.Process
	cwd string
}

func (m command) describe(c *call) object {
	name, args := "", []string{}
	for i, word := range m.Argv {
		if i == 0 {
			name = string(word)
		} else {
			args = append(args, string(word))
		}
	}
	out := object{
		"id": m.ID + "." + base64.RawURLEncoding.EncodeToString([]byte(m.cwd)), "name": name, "args": args, "cwd": m.cwd,
		"sessionId": c.Box.ID, "startedAt": m.StartedAt.UnixMilli(), "exitCode": nil,
	}
	if m.Exit != nil {
		out["exitCode"] = m.Exit.Status
	}
	return object{"command": out}
}

func findCommand(c *call) (command, error) {
	id, encoded, _ := strings.Cut(c.R.PathValue("command"), ".")
	cwd, _ := base64.RawURLEncoding.DecodeString(encoded) // it is only given back
	processes, err := adapter.Ask(c, func(agent *guestclient.Client) ([]api.Process, error) { return agent.Processes(c) })
	if at := slices.IndexFunc(processes, func(p api.Process) bool { return p.ID == id }); at >= 0 {
		return command{processes[at], string(cwd)}, nil
	}
	return command{}, cmp.Or[error](err, api.Errorf(api.NotFound, "command %.100q was not found, or ended too long ago", id))
}

func runCommand(c *call) (any, error) {
	var request struct {
		Command, Cwd     string
		Args             []string
		Env              map[string]string
		Sudo, Wait, Logs bool
		Timeout          uint32
	}
	if err := c.Read(&request); err != nil {
		return nil, err
	}
	env, err := adapter.Variables(request.Env)
	if err != nil {
		return nil, err
	}
	m := command{cwd: adapter.Resolve(workdir, request.Cwd)}
	native := api.Command{
		Argv: api.Texts(append([]string{request.Command}, request.Args...)), Env: env, Workdir: api.Text(m.cwd),
		TimeoutMS: int64(request.Timeout), Detach: true,
	}
	if request.Sudo {
		native.User = "root"
	}
	if !request.Wait {
		started, err := adapter.Ask(c, func(agent *guestclient.Client) (*api.Process, error) { return agent.Start(c, native) })
		if err != nil {
			return nil, err
		}
		m.Process = *started
		return m.describe(c), nil
	}
	out := newLog(c, request.Logs)
	streams := out.streams(func(started api.Process) {
		m.Process = started
		_ = out.send(m.describe(c)) // the next write shows a failure
	})
	began := time.Now()
	exit, err := c.Run(native, streams)
	if err := out.finish(exit, err); err != nil || exit == nil {
		return nil, err
	}
	m.Exit = exit
	last := m.describe(c)
	last["command"].(object)["durationMs"] = time.Since(began).Milliseconds()
	return nil, out.send(last)
}

func follow(c *call, m command, streams guestclient.Streams) (*api.Exit, error) {
	return adapter.Ask(c, func(agent *guestclient.Client) (*api.Exit, error) {
		return agent.Attach(c, m.ID, api.AttachRequest{Mode: api.Follow}, streams)
	})
}

func getCommand(c *call) (any, error) {
	m, err := findCommand(c)
	if err != nil || m.Exit != nil || c.Query("wait") != "true" {
		return m.describe(c), err
	}
	c.Begin("application/json") // the SDK waits only five minutes for a header
	if m.Exit, err = follow(c, m, guestclient.Streams{}); err != nil {
		return nil, err
	}
	return nil, json.NewEncoder(c.W).Encode(m.describe(c))
}

func commandLogs(c *call) (any, error) {
	m, err := findCommand(c)
	if err != nil {
		return nil, err
	}
	out := newLog(c, true)
	return nil, out.finish(follow(c, m, out.streams(func(api.Process) {})))
}

func killCommand(c *call) (any, error) {
	var request struct{ Signal uint8 }
	m, err := findCommand(c)
	if err := cmp.Or(err, c.Read(&request)); err != nil || m.Exit != nil {
		return m.describe(c), err
	}
	return adapter.Ask(c, func(agent *guestclient.Client) (any, error) {
		return m.describe(c), agent.Signal(c, m.ID, strconv.Itoa(int(request.Signal)))
	})
}
