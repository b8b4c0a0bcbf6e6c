//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
	"github.com/paddock-sandbox/paddock/internal/tail"
)

const (
	readyInterval = 100 * time.Millisecond
	// settleTime is what a start command gets when there is no ready command.
	settleTime      = time.Second
	logPatience     = 5 * time.Second
	maxLogTailBytes = 4 << 10
)

// startTemplate runs the image's start command in a guest that has just booted,
// and waits until it is ready. Only a new sandbox fails for it: an older one holds work.
func (m *Manager) startTemplate(ctx context.Context, b *box, r *run, booted record) error {
	if booted.Memory || booted.Image.Template == nil {
		return nil
	}
	defer r.use.beginCall()()
	alive, cancel := r.untilEnd(ctx)
	defer cancel()
	err := launcher{r.agent, *booted.Image.Template, api.Text(booted.Image.Workdir)}.launch(alive)
	if err != nil && r.ended() {
		err = api.Errorf(api.Conflict, "the sandbox ended before it was ready: %s", r.endReason())
	}
	if err != nil && booted.Created {
		summary, _, _ := strings.Cut(err.Error(), "\n")
		b.update(func(rec *record) { rec.Notice = summary })
		notify(ctx, "sandbox %s: %s; see `paddock logs %[1]s %[3]s`", b.ref(), summary, api.StartProcess)
		return nil
	}
	return err
}

type launcher struct {
	agent *guestclient.Client
	api.Template
	workdir api.Text
}

func (l launcher) command(id, script string) api.Command {
	return api.Command{ID: id, Argv: api.Texts([]string{"/bin/sh", "-c", script}), Workdir: l.workdir}
}

func (l launcher) launch(ctx context.Context) error {
	limit := time.Duration(cmp.Or(l.ReadyTimeoutMS, api.DefaultReadyTimeoutMS)) * time.Millisecond
	limited, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the ready command did not pass within %s", limit))
	defer cancel()
	if l.Start != "" {
		if _, err := l.agent.Start(limited, l.command(api.StartProcess, l.Start)); err != nil {
			return fmt.Errorf("running the start command: %w", err)
		}
	}
	readyLog, err := l.awaitReady(limited)
	if err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	return api.Errorf(api.Invalid, "%w%s%s", causeOr(limited, err), quoteLog("start", l.startLog(ctx)), quoteLog("ready", readyLog)).
		WithHint("Correct --start or --ready, or allow more time with --ready-timeout, and build again.")
}

// awaitReady returns what the latest try of the ready command printed.
func (l launcher) awaitReady(ctx context.Context) (log string, err error) {
	if l.Ready == "" {
		return "", errors.Join(sleep(ctx, settleTime), l.startFailure(ctx))
	}
	for {
		output := &tail.Buffer{Limit: maxLogTailBytes}
		exit, err := l.agent.Run(ctx, l.command("", l.Ready), guestclient.Streams{Stdout: output, Stderr: output})
		if printed, _ := output.Read(); err == nil || len(printed) > 0 {
			log = printed
		}
		if err != nil {
			return log, err
		}
		if err := l.startFailure(ctx); err != nil || exit.Status == 0 {
			return log + exit.Reason, err
		}
		if err := sleep(ctx, readyInterval); err != nil {
			return log + exit.Reason, err
		}
	}
}

// startFailure passes a start command that has ended well, since it may have left a daemon.
func (l launcher) startFailure(ctx context.Context) error {
	processes, err := l.agent.Processes(ctx)
	for _, p := range processes {
		if p.ID == api.StartProcess && p.Exit != nil && p.Exit.Status != 0 {
			return errors.New(strings.TrimSuffix(fmt.Sprintf("the start command ended with status %d: %.300s", p.Exit.Status, p.Exit.Reason), ": "))
		}
	}
	return err
}

func (l launcher) startLog(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, logPatience)
	defer cancel()
	output := &tail.Buffer{Limit: maxLogTailBytes}
	// Whatever arrives is better than nothing.
	_, _ = l.agent.Attach(ctx, api.StartProcess, api.AttachRequest{Mode: api.Replay}, guestclient.Streams{Stdout: output, Stderr: output})
	printed, _ := output.Read()
	return printed
}

func quoteLog(command, log string) string {
	if log = strings.TrimSpace(log); log == "" {
		return ""
	}
	return "\nThe " + command + " command printed:\n  " + strings.ReplaceAll(log, "\n", "\n  ")
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}
