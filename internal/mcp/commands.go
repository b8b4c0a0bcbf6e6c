package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/guest/stream"
)

const (
	// usualTimeout ends a command before a client gives up on it, as most do after a minute.
	usualTimeout      = 50
	maxTimeoutSeconds = 3600
	// timeoutGrace is how long a guest has to report a timeout. It may be hostile, and never do so.
	timeoutGrace    = 15 * time.Second
	maxBlockedHosts = 10
	// maxCommandBytes is just under what Linux takes as one argument.
	maxCommandBytes = 120_000
)

type timed struct {
	Timeout int `json:"timeout_seconds,omitempty" jsonschema:"Ends it, and all that it started, after this long. The default is 50, and the most 3600."`
}

type commandArguments struct {
	target
	Command string `json:"command" jsonschema:"A command line or script for bash."`
	Workdir string `json:"workdir,omitempty" jsonschema:"The folder to run it in."`
	timed
	Background bool `json:"background,omitempty" jsonschema:"Return at once and leave it running, as for a server. Its output goes to a file."`
}

type codeArguments struct {
	target
	Language string `json:"language" jsonschema:"python or javascript."`
	Code     string `json:"code"`
	timed
}

func (s *server) addCommandTools() {
	addInside(s, "run_command", acts, "Run a shell command in a sandbox, and return its output and exit status. "+
		"Each call has a new shell with no input, so cd and variables do not last; files do. Long output is cut in the middle.", s.runCommand)
	about := "Run a Python or JavaScript (Node.js) program in a sandbox, and return what it prints. " +
		"Each call is a new process. To see a plot, save it as a PNG and call read_file."
	if s.hasInterpreter() {
		about = "Run Python or JavaScript in a sandbox as a notebook's cell, and return what it prints, its last value and its plots. " +
			"Variables last from call to call. Python has NumPy, pandas and matplotlib."
	}
	addInside(s, "run_code", acts, about, s.runCode)
}

func (s *server) hasInterpreter() bool { return strings.Contains(s.Image, "code-interpreter") }

func (s *server) runCommand(ctx context.Context, id string, in commandArguments) (*result, error) {
	if len(in.Command) > maxCommandBytes {
		return nil, api.Errorf(api.Invalid, "a command may have %d bytes at most", maxCommandBytes).WithHint("Put it in a file with write_file, and run that.")
	}
	command := api.Command{Shell: true, Argv: []api.Text{"-c", api.Text(in.Command)}, Workdir: api.Text(in.Workdir)}
	if in.Background {
		return s.spawn(ctx, id, command, in.timed)
	}
	return s.run(ctx, id, command, in.timed, nil)
}

func (s *server) runCode(ctx context.Context, id string, in codeArguments) (*result, error) {
	var argv []api.Text
	switch language := strings.ToLower(in.Language); {
	case s.hasInterpreter() && (language == "python" || language == "javascript"):
		return s.runCell(ctx, id, in)
	case language == "python":
		argv = []api.Text{"python3", "-u", "-"}
	case language == "javascript" && strings.Contains(in.Code, "require("):
		argv = []api.Text{"node", "-"}
	case language == "javascript":
		argv = []api.Text{"node", "--input-type=module", "-"}
	default:
		return nil, api.Errorf(api.Invalid, "the language is python or javascript, not %.40q", in.Language).WithHint("For another, use write_file and run_command.")
	}
	return s.run(ctx, id, api.Command{Argv: argv}, in.timed, strings.NewReader(in.Code))
}

func (t timed) limit(usualSeconds int) (time.Duration, error) {
	if t.Timeout < 0 || t.Timeout > maxTimeoutSeconds {
		return 0, api.Errorf(api.Invalid, "timeout_seconds must be from 1 to %d", maxTimeoutSeconds).WithHint("Run a longer job in the background.")
	}
	return time.Duration(cmp.Or(t.Timeout, usualSeconds)) * time.Second, nil
}

func (s *server) exec(ctx context.Context, id string, command api.Command, patience time.Duration, streams client.Streams) (*api.Exit, error) {
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	exit, err := s.backend.Exec(limited, id, command, streams)
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return &api.Exit{Status: api.StatusTimedOut, TimedOut: true, Reason: "the sandbox did not answer in time"}, nil
	}
	return exit, err
}

// ending is how a command of the model's went.
type ending struct {
	*api.Exit
	began time.Time
}

func (s *server) finish(ctx context.Context, id string, command api.Command, t timed, streams client.Streams) (ending, error) {
	timeout, err := t.limit(usualTimeout)
	if err != nil {
		return ending{}, err
	}
	began := time.Now()
	command.TimeoutMS = timeout.Milliseconds()
	exit, err := s.exec(ctx, id, command, timeout+timeoutGrace, streams)
	return ending{exit, began}, err
}

func (s *server) run(ctx context.Context, id string, command api.Command, t timed, stdin io.Reader) (*result, error) {
	output := newClip(" To see all of an output, send it to a file, and read or search that.")
	ending, err := s.finish(ctx, id, command, t, client.Streams{Stdin: stdin, Stdout: output, Stderr: output})
	if err != nil {
		return nil, err
	}
	text := output.Lines() + describeExit(ending.Exit)
	if ending.Status != 0 {
		text += s.describeBlocked(ctx, id, ending.began)
	}
	out := say("%s", text)
	out.IsError = ending.Status != 0
	return out, nil
}

func describeExit(exit *api.Exit) string {
	switch {
	case exit.TimedOut:
		return fmt.Sprintf("[exit status %d: %.500s. Raise timeout_seconds, or run it in the background.]", exit.Status, exit.Reason)
	case exit.Reason != "":
		return fmt.Sprintf("[exit status %d: %.500s]", exit.Status, exit.Reason)
	}
	return fmt.Sprintf("[exit status %d]", exit.Status)
}

// describeBlocked keeps a model from taking a refusal for a fault that it could work around.
func (s *server) describeBlocked(ctx context.Context, id string, since time.Time) string {
	blocked, _ := s.backend.Blocked(ctx, id, since) // the command's result counts for more than this
	var hosts []string
	for _, b := range blocked {
		if len(hosts) < maxBlockedHosts && !slices.Contains(hosts, b.Host) {
			hosts = append(hosts, b.Host)
		}
	}
	if len(hosts) == 0 {
		return ""
	}
	return "\n[The sandbox's network refused " + strings.Join(hosts, ", ") + ". Only the user can allow that.]"
}

func (s *server) spawn(ctx context.Context, id string, command api.Command, t timed) (*result, error) {
	timeout, err := t.limit(0)
	if err != nil {
		return nil, err
	}
	log := "/tmp/background-" + stream.NewID() + ".log"
	// On a line of its own, so that a fault of syntax in what follows is logged too.
	command.Argv[1] = api.Text("exec >"+log+" 2>&1\n") + command.Argv[1]
	command.TimeoutMS = timeout.Milliseconds()
	process, err := s.backend.Spawn(ctx, id, command)
	if err != nil {
		return nil, err
	}
	if process.PID == 0 && process.Exit != nil {
		return nil, api.Errorf(api.Invalid, "%s", process.Exit.Reason)
	}
	return say("Started. Its output goes to %s, and `kill -- -%d` ends it.", log, process.PID), nil
}
