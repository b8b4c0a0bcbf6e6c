//go:build linux

package daytona

import (
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/adapter"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
)

var errTooLong = api.Errorf(api.Invalid, "the output is longer than %d MiB", adapter.MaxHeld>>20).
	WithHint("Write it to a file, and download that.")

// held collects output within the bounds. Past them it drops all, so that a command can still finish.
type held struct {
	call *call
	data []byte
	err  error
}

func (h *held) Write(data []byte) (int, error) {
	switch size := len(h.data) + len(data); {
	case h.err != nil:
	case size > adapter.MaxHeld:
		h.err = errTooLong
	default:
		if h.err = h.call.Hold(size); h.err == nil {
			h.data = append(h.data, data...)
		}
	}
	return len(data), nil
}

// options are what commands and code runs have in common.
type options struct {
	Envs map[string]string
	// Timeout is in seconds.
	Timeout uint32
}

// run returns both streams as one. A relative Workdir starts at the sandbox's own.
func run(c *call, command api.Command, given options, stdin io.Reader) (output string, status int, err error) {
	if command.Env, err = adapter.Variables(given.Envs); err != nil {
		return "", 0, err
	}
	command.Workdir = api.Text(adapter.Resolve(c.Box.Workdir, string(command.Workdir)))
	command.TimeoutMS, command.Stdin = int64(given.Timeout)*1000, stdin != nil
	out := held{call: c}
	exit, err := c.Run(command, guestclient.Streams{Stdin: stdin, Stdout: &out, Stderr: &out})
	switch {
	case err != nil:
		return "", 0, err
	case exit.TimedOut:
		return "", 0, &adapter.StatusError{Status: http.StatusRequestTimeout, Message: fmt.Sprintf("the command was ended at its timeout of %d s", given.Timeout)}
	case out.err != nil:
		return "", 0, out.err
	}
	return string(out.data) + exit.Reason, exit.Status, nil
}

func result(output string, status int, err error) (any, error) {
	return object{"result": output, "exitCode": status}, err
}

func execute(c *call) (any, error) {
	var request struct {
		options
		Command, Cwd string
	}
	if err := c.Read(&request); err != nil {
		return nil, err
	}
	command := api.Command{Shell: true, Argv: api.Texts([]string{"-c", request.Command}), Workdir: api.Text(request.Cwd)}
	return result(run(c, command, request.options, nil))
}

func runCode(c *call) (any, error) {
	var request struct {
		options
		Code, Language string
		Argv           []string
	}
	if err := c.Read(&request); err != nil {
		return nil, err
	}
	program := map[string]string{"python": "python3", "javascript": "node"}[request.Language]
	if program == "" {
		return nil, adapter.Refuse(fmt.Sprintf("codeRun for the language %.40q", request.Language)).WithHint("Use python or javascript, or run a file with executeCommand.")
	}
	command := api.Command{Argv: api.Texts(append([]string{program, "-"}, request.Argv...))}
	return result(run(c, command, request.options, strings.NewReader(request.Code)))
}

// tool runs a program of the guest's for the adapter, and fails if its status is above worst.
func tool(c *call, user string, worst int, argv ...string) (string, error) {
	output, status, err := run(c, api.Command{Argv: api.Texts(argv), User: user}, options{}, nil)
	if err == nil && status > worst {
		err = api.Errorf(api.Invalid, "%s failed: %.500s", argv[0], strings.TrimSpace(output))
	}
	return output, err
}
