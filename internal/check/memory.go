package check

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

const wakes = 3

// holder is what the probe that holds memory says of itself.
type holder struct {
	calls int
	hash  string
	// took is the time until its first word.
	took time.Duration
}

// askHolder wakes the sandbox if need be. If no process answers, the holder's hash is empty.
func (t *trial) askHolder(id string) (h holder, _ error) {
	began := time.Now()
	conn, err := t.Dial(t.ctx, id, holderPort)
	if api.IsKind(err, api.Conflict) {
		return h, nil
	} else if err != nil {
		return h, err
	}
	defer conn.Close()
	defer context.AfterFunc(t.ctx, func() { conn.Close() })()
	reply := bufio.NewReader(io.LimitReader(conn, 256))
	if _, err = fmt.Fscanln(reply, &h.calls); err == nil {
		h.took = time.Since(began)
		_, err = fmt.Fscanln(reply, &h.hash)
	}
	return h, err
}

func (t *trial) createWithHolder() (id string, h holder, _ error) {
	sandbox, err := t.createWithProbe(api.CreateRequest{})
	if err != nil {
		return "", h, err
	}
	if _, err := t.Spawn(t.ctx, sandbox.ID, api.Command{Argv: api.Texts(probe("hold"))}); err != nil {
		return "", h, err
	}
	answered, err := t.await(time.Minute, func() (_ bool, err error) {
		h, err = t.askHolder(sandbox.ID)
		return h.hash != "", err
	})
	if err == nil && !answered {
		err = fmt.Errorf("no process came to listen on port %d inside", holderPort)
	}
	return sandbox.ID, h, err
}

func (t *trial) pause() error {
	id, before, err := t.createWithHolder()
	if err != nil {
		return err
	}
	var pausing, waking []time.Duration
	for range wakes {
		running, err := t.Inspect(t.ctx, id)
		if err != nil {
			return err
		}
		process, began := findProcess(running.PID), time.Now()
		paused, err := t.Pause(t.ctx, id)
		if declared, err := t.refused(api.CanKeepMemory, "a pause", err); declared || err != nil {
			return err
		}
		pausing = append(pausing, time.Since(began))
		if paused.PID != 0 {
			return brokenf("after a pause the sandbox is %s, and still has a process on the host", paused.State)
		}
		if err := t.wantEnded(process); err != nil {
			return err
		}
		after, err := t.askHolder(id)
		if err != nil {
			return err
		}
		if after.hash != before.hash || after.calls != before.calls+1 {
			return broken("a process and its memory were lost in a pause")
		}
		before, waking = after, append(waking, after.took)
	}
	t.figure("pause_ms", milliseconds(percentile(pausing, 50)))
	t.figure("wake_ms", milliseconds(percentile(waking, 50)))
	t.measured("Yes: a process went on with the same %s of memory. A pause takes %s, and the wake %s to that process's answer (medians of %d).",
		sizeText(holderBytes), timeText(percentile(pausing, 50)), timeText(percentile(waking, 50)), wakes)
	return nil
}

func (t *trial) fork() error {
	id, before, err := t.createWithHolder()
	if err != nil {
		return err
	}
	began := time.Now()
	forks, err := t.Fork(t.ctx, id, api.ForkRequest{})
	if declared, err := t.refused(api.CanKeepMemory, "a fork with processes", err); declared || err != nil {
		return err
	}
	took := time.Since(began)
	t.removeLater(forks[0].ID)
	// Each must count only its own callers from here on.
	for _, step := range []struct {
		id    string
		calls int
	}{{forks[0].ID, 1}, {forks[0].ID, 2}, {id, 1}} {
		switch after, err := t.askHolder(step.id); {
		case err != nil:
			return err
		case after.hash != before.hash:
			return broken("a running process and its memory were lost in a fork")
		case after.calls != before.calls+step.calls:
			return broken("a fork and its parent do not go their own ways")
		}
	}
	t.figure("fork_ms", milliseconds(took))
	t.measured("Yes: a process ran on in both, with the same %s of memory, and then each went its own way. The fork took %s.", sizeText(holderBytes), timeText(took))
	return nil
}
