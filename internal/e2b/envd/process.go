//go:build linux

package envd

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

// processConfig is kept with a process as its label, to be listed.
type processConfig struct {
	Cmd  string            `json:"cmd"`
	Args []string          `json:"args,omitempty"`
	Envs map[string]string `json:"envs,omitempty"`
	Cwd  string            `json:"cwd,omitempty"`
}

type pty struct {
	Size struct{ Cols, Rows uint16 }
}

func (p pty) size() api.TerminalSize {
	return api.TerminalSize{Rows: p.Size.Rows, Columns: p.Size.Cols}
}

type startRequest struct {
	Process processConfig
	PTY     *pty
	Tag     string
	Stdin   *bool
}

// aboutProcess is the part of a request that names a process.
type aboutProcess struct {
	Process struct {
		PID int
		Tag string
	}
}

func (r aboutProcess) selector() wire.Selector {
	return wire.Selector{PID: r.Process.PID, Tag: r.Process.Tag}
}

func (c *call) command(request startRequest) (api.Command, error) {
	config := request.Process
	command := api.Command{
		User: c.user, Workdir: api.Text(c.fromHome(config.Cwd)), TimeoutMS: c.timeout.Milliseconds(),
		Stdin: request.Stdin == nil || *request.Stdin,
		Argv:  api.Texts(slices.Concat([]string{config.Cmd}, config.Args)), Env: api.Texts(c.access.Env()),
	}
	for _, name := range slices.Sorted(maps.Keys(config.Envs)) {
		if strings.Contains(name, "=") {
			return command, api.Errorf(api.Invalid, "the name of the variable %q has a =", name)
		}
		command.Env = append(command.Env, api.Text(name+"="+config.Envs[name]))
	}
	if request.PTY != nil {
		command.Terminal = &api.Terminal{TerminalSize: request.PTY.size()}
	}
	return command, nil
}

// fromHome has a relative path start at the user's home, and none at all mean the template's folder.
func (c *call) fromHome(path string) string {
	path = cmp.Or(path, c.access.Workdir, "~")
	if path == "~" || strings.HasPrefix(path, "/") || strings.HasPrefix(path, "~/") {
		return path
	}
	return "~/" + path
}

func (c *call) start(request startRequest, out *outStream) error {
	command, err := c.command(request)
	if err != nil {
		return err
	}
	label, err := json.Marshal(request.Process)
	if err != nil || len(label)+len(request.Tag) > wire.MaxLabel {
		return api.Errorf(api.Invalid, "a command and its variables may have %d MiB at most; put the rest in a file", wire.MaxLabel>>20)
	}
	listener, err := ask(c, func(agent *guestclient.Client) (*guestclient.Listener, error) {
		return agent.StartShared(c.ctx, command, wire.Shared{Selector: wire.Selector{Tag: request.Tag}, Label: label})
	})
	if err != nil {
		return err
	}
	return c.follow(listener, out)
}

func (c *call) connect(request aboutProcess, out *outStream) error {
	listener, err := ask(c, func(agent *guestclient.Client) (*guestclient.Listener, error) {
		if at, resumed := c.resumePoint(); resumed {
			return agent.Listen(c.ctx, at)
		}
		return agent.Listen(c.ctx, wire.Listen{Selector: request.selector()})
	})
	if err != nil {
		return err
	}
	return c.follow(listener, out)
}

func event(kind string, body object) object { return object{"event": object{kind: body}} }

// follow sends a process's events until its end, across broken connections.
func (c *call) follow(listener *guestclient.Listener, out *outStream) (err error) {
	first, ping := event("start", object{"pid": uint32(listener.PID)}), event("keepalive", object{})
	if _, resumed := c.resumePoint(); resumed {
		first = ping
	}
	if err := out.open(first, ping); err != nil {
		listener.Close()
		return err
	}
	var resume wire.Listen
	defer func() {
		if err != nil && c.isMoving() {
			out.handOver(resume)
		}
	}()
	for {
		err := c.relay(listener, out)
		resume = wire.Listen{Selector: wire.Selector{ID: listener.ID}, Offset: listener.Offset}
		if !api.IsKind(err, api.Unavailable) {
			return err
		}
		if err := c.rest(); err != nil {
			return err
		}
		listener, err = askAgain(c, func(agent *guestclient.Client) (*guestclient.Listener, error) { return agent.Listen(c.ctx, resume) })
		if err != nil {
			return err
		}
	}
}

// relay serves one connection, and closes it. Bytes pass as they are: the SDKs join a character that is split.
func (c *call) relay(listener *guestclient.Listener, out *outStream) error {
	defer listener.Close()
	defer context.AfterFunc(c.ctx, listener.Close)()
	for {
		output, err := listener.Next(c.ctx)
		name := "stdout"
		switch {
		case err != nil:
			return err
		case output.Lost > 0:
			return fmt.Errorf("%d bytes of output were lost while the sandbox could not be reached; the process goes on", output.Lost)
		case output.Exit != nil && output.Exit.TimedOut:
			return fmt.Errorf("the process %s: %w", output.Exit.Reason, context.DeadlineExceeded)
		case output.Exit != nil:
			return out.send(event("end", endOf(*output.Exit)))
		case listener.Terminal:
			name = "pty"
		case output.IsStderr:
			name = "stderr"
		}
		if err := out.send(event("data", object{name: output.Data})); err != nil {
			return err
		}
	}
}

func endOf(exit api.Exit) object {
	code, status := int(uint8(exit.Status)), fmt.Sprintf("exit status %d", exit.Status)
	if exit.Signal != "" {
		code, status = -1, "signal: "+syscall.Signal(exit.Status-api.StatusSignalBase).String()
	}
	end := object{"exitCode": code, "exited": exit.Signal == "", "status": status}
	if code != 0 {
		if end["error"] = status; exit.Reason != "" {
			end["error"] = status + " (" + exit.Reason + ")"
		}
	}
	return end
}

func (c *call) listProcesses(struct{}) (object, error) {
	running, err := collect(c, func(agent *guestclient.Client) (guestclient.Pending[[]wire.Shared], error) {
		return agent.ListShared(c.ctx)
	})
	processes := []object{}
	for _, shared := range running {
		var config processConfig
		if len(shared.Label) > wire.MaxLabel || json.Unmarshal(shared.Label, &config) != nil {
			continue
		}
		process := object{"pid": uint32(shared.PID), "config": config}
		if shared.Tag != "" {
			process["tag"] = shared.Tag
		}
		processes = append(processes, process)
	}
	return object{"processes": processes}, err
}
