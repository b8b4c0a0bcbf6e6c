//go:build linux

package daytona

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

// The endings of a job's files.
const (
	scriptFile = ".sh"
	stdinFile  = ".in"
	stdoutFile = ".out"
	stderrFile = ".err"
	statusFile = ".status"
)

const (
	firstPoll = 5 * time.Millisecond
	lastPoll  = 250 * time.Millisecond
	// inputPatience is in seconds.
	inputPatience = 30
	// jobLine has the shell itself run the script, so that its folder and variables last.
	// The trap records the status of a script that ends the shell.
	jobLine = `trap 'echo $? >|%[1]s.status' EXIT; . %[1]s.sh <>%[2]s >%[1]s.out 2>%[1]s.err; echo $? >|%[1]s.status; trap - EXIT` + "\n"
)

var jobID = regexp.MustCompile(`^[a-z0-9]{16,64}$`)

// job is a command of a session.
type job struct {
	session
	id string
}

func onCommand(serve func(job) (any, error)) func(*call) (any, error) {
	return inSession(func(s session) (any, error) {
		j := job{s, s.R.PathValue("command")}
		var err error
		if jobID.MatchString(j.id) {
			if _, err = j.OnFile(wire.OpStat, j.file(scriptFile)); err == nil {
				return serve(j)
			}
		}
		if err == nil || api.IsKind(err, api.NotFound) {
			err = api.Errorf(api.NotFound, "command %.100q was not found", j.id)
		}
		return nil, err
	})
}

func (j job) file(ending string) wire.File { return j.File("", j.folder()+"/"+j.id+ending) }

func (j job) submit(script string, takesInput bool) error {
	if err := writeFile(j.call, j.file(scriptFile), strings.NewReader(script)); err != nil {
		return err
	}
	stdin := "/dev/null"
	if takesInput {
		stdin = j.file(stdinFile).Path
		if _, err := tool(j.call, "", 0, "mkfifo", stdin); err != nil {
			return err
		}
	}
	taken, err := j.steer(wire.Steer{Input: fmt.Appendf(nil, jobLine, j.file("").Path, stdin)})
	switch {
	case api.IsKind(err, api.NotFound):
		return j.errEnded()
	case err == nil && !taken:
		return api.Errorf(api.Exhausted, "too many commands are waiting in session %.100q", j.name)
	}
	return err
}

// read takes a file that is yet to be made for an empty one.
func (j job) read(ending string) (string, error) {
	text, err := readFile(j.call, j.file(ending))
	if api.IsKind(err, api.NotFound) {
		err = nil
	}
	return text, err
}

// status is nil until the job has ended.
func (j job) status() (*int, error) {
	text, err := j.read(statusFile)
	if status, bad := strconv.Atoi(strings.TrimSpace(text)); bad == nil {
		return &status, nil
	}
	return nil, err
}

func (j job) describe() (described object, size int, _ error) {
	script, unread := j.read(scriptFile)
	status, err := j.status()
	if described = (object{"id": j.id, "command": script}); status != nil {
		described["exitCode"] = *status
	}
	return described, len(script), cmp.Or(unread, err)
}

func (j job) info() (any, error) {
	described, _, err := j.describe()
	return described, err
}

// await waits for the job's end. It calls meanwhile at each look, the last one included.
func (j job) await(meanwhile func() error) (int, error) {
	for pause := firstPoll; ; pause = min(2*pause, lastPoll) {
		// In this order, or a shell that ends between the two would seem to have left no status.
		live, unlisted := liveSessions(j.call)
		status, err := j.status()
		switch err := cmp.Or(unlisted, err, meanwhile()); {
		case err != nil:
			return 0, err
		case status != nil:
			return *status, nil
		case !slices.Contains(live, j.name):
			return 0, j.errEnded()
		}
		select {
		case <-j.Done():
			return 0, j.Err()
		case <-time.After(pause):
		}
	}
}

func (j job) output() (object, error) {
	stdout, unread := j.read(stdoutFile)
	stderr, err := j.read(stderrFile)
	if err := cmp.Or(unread, err, j.Hold(2*(len(stdout)+len(stderr)))); err != nil {
		return nil, err
	}
	return object{"stdout": stdout, "stderr": stderr, "output": stdout + stderr}, nil
}

func (j job) logs() (any, error) {
	if j.Query("follow") != "true" {
		return j.output()
	}
	socket, err := websocket.Accept(j.W, j.R, nil)
	if err != nil {
		return nil, nil //nolint:nilerr // Accept has answered
	}
	watched := *j.call
	watched.Context = socket.CloseRead(j.Context)
	j.call = &watched
	stdout, stderr := &marked{j, socket, 1, 0}, &marked{j, socket, 2, 0}
	code, reason := websocket.StatusNormalClosure, ""
	if _, err := j.await(func() error { return cmp.Or(stdout.catchUp(stdoutFile), stderr.catchUp(stderrFile)) }); err != nil {
		code, reason = websocket.StatusGoingAway, "the session has ended"
	}
	_ = socket.Close(code, reason) // the caller may have gone
	return nil, nil
}

// marked sends one of a job's streams, each chunk after the three bytes by which the SDK tells them apart.
type marked struct {
	job    job
	socket *websocket.Conn
	mark   byte
	sent   int64
}

func (m *marked) Write(data []byte) (int, error) {
	m.sent += int64(len(data))
	return len(data), m.socket.Write(m.job, websocket.MessageBinary, append([]byte{m.mark, m.mark, m.mark}, data...))
}

func (m *marked) catchUp(ending string) error {
	file, err := m.job.Open(m.job.file(ending))
	if api.IsKind(err, api.NotFound) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	if _, err = file.Seek(m.sent, io.SeekStart); err == nil {
		_, err = io.Copy(m, io.LimitReader(file, file.Size-m.sent))
	}
	return err
}

func (j job) input() (any, error) {
	var request struct{ Data string }
	if err := j.Read(&request); err != nil {
		return nil, err
	}
	if status, err := j.status(); err != nil {
		return nil, err
	} else if status != nil {
		return nil, api.Errorf(api.Conflict, "command %s has ended", j.id)
	}
	line := strings.TrimSuffix(request.Data, "\n") + "\n"
	feed := api.Command{Argv: api.Texts([]string{"/bin/sh", "-c", `test -p "$0" && cat >"$0"`, j.file(stdinFile).Path})}
	_, status, err := run(j.call, feed, options{Timeout: inputPatience}, strings.NewReader(line))
	if err == nil && status != 0 {
		err = api.Errorf(api.Conflict, "command %s takes no input", j.id).WithHint("Start it with runAsync.")
	}
	return nil, err
}
