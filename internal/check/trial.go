package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
)

// Daemon is the part of client.Client that a check uses.
type Daemon interface {
	DaemonStatus(context.Context) (*api.DaemonStatus, error)
	ServerStatus(context.Context) (*api.ServerStatus, error)
	Availability(context.Context) (api.Availability, error)
	Schema(context.Context) ([]byte, error)
	Tier(ctx context.Context, name string) (api.Tier, error)

	Create(context.Context, api.CreateRequest) (*api.Sandbox, error)
	List(context.Context) ([]api.Sandbox, error)
	Inspect(ctx context.Context, ref string) (*api.Sandbox, error)
	Pause(ctx context.Context, ref string) (*api.Sandbox, error)
	Fork(ctx context.Context, ref string, request api.ForkRequest) ([]api.Sandbox, error)
	Remove(ctx context.Context, ref string, force bool) error
	ChangeNetwork(ctx context.Context, ref string, change api.NetworkChange) (*api.Sandbox, error)
	UsageSamples(ctx context.Context, ref string, since time.Time) ([]api.UsageSample, error)

	Exec(ctx context.Context, ref string, command api.Command, streams client.Streams) (*api.Exit, error)
	Spawn(ctx context.Context, ref string, command api.Command) (*api.Process, error)
	Dial(ctx context.Context, ref string, port int) (client.Conn, error)
	WriteTar(ctx context.Context, ref string, request api.ArchiveRequest, archive io.Reader) (api.CopyResult, error)

	Images(context.Context) ([]api.Image, error)
	ImportImages(ctx context.Context, archive io.Reader, name string) ([]api.Image, error)
	ExportImage(context.Context, api.ImageSource) (io.ReadCloser, error)
	RemoveImage(ctx context.Context, ref string) error
}

const (
	// mark is the label of a check's sandboxes, and begins the names of its images.
	mark = api.CheckLabel
	// leftoverAge is past the longest that a question takes.
	leftoverAge    = 3 * questionTimeout
	probePath      = "./paddock-probe"
	maxOutputBytes = 1 << 20
	pollEvery      = 100 * time.Millisecond
	mib            = 1 << 20
)

// trial is the asking of one question.
type trial struct {
	Daemon
	ctx     context.Context //nolint:containedctx // a trial is one call
	options Options
	tier    api.Tier
	answer  Answer

	mu   sync.Mutex
	undo []func(context.Context) error
}

func (t *trial) measured(format string, args ...any) { t.find(Measured, format, args...) }

func (t *trial) configured(format string, args ...any) { t.find(Configuration, format, args...) }

func (t *trial) find(basis, format string, args ...any) {
	t.answer.Findings = append(t.answer.Findings, Finding{strings.TrimSpace(fmt.Sprintf(format, args...)), basis})
}

func (t *trial) figure(name string, value float64) {
	if t.answer.Figures == nil {
		t.answer.Figures = map[string]float64{}
	}
	t.answer.Figures[name] = math.Round(value*1e4) / 1e4
}

var lacks = map[string]string{
	api.HasOwnKernel: "has no kernel of its own", api.CanKeepMemory: "cannot save memory", api.CanUseImages: "cannot use images",
}

// limited records that the tier declares the lack of a capability.
func (t *trial) limited(capability string) {
	t.answer.Status = Limit
	t.configured("The %s tier declares that it %s: %s.", t.tier.Name, lacks[capability], strings.TrimSuffix(cmp.Or(t.tier.Capability(capability).Why, "it gives no reason"), "."))
}

// refused takes the outcome of an act that needs a capability. It reports whether that
// was refused as the tier declares, and turns any other refusal into a broken promise.
func (t *trial) refused(capability, act string, err error) (bool, error) {
	switch {
	case !api.IsKind(err, api.Unsupported):
		return false, err
	case t.tier.Has(capability):
		return false, brokenf("the tier declares that it can, but %s was refused: %s", act, err)
	}
	t.measured("No: %s is refused.", act)
	t.limited(capability)
	return true, nil
}

func (t *trial) later(undo func(context.Context) error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.undo = append(t.undo, undo)
}

// clearUp works after an interrupt too.
func (t *trial) clearUp() (err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.ctx), questionTimeout)
	defer cancel()
	for _, undo := range slices.Backward(t.undo) {
		if failed := undo(ctx); !api.IsKind(failed, api.NotFound) {
			err = errors.Join(err, failed)
		}
	}
	return err
}

// removeLeftovers removes what a check that was killed has left. A failure is left to `paddock ls` to show.
func removeLeftovers(ctx context.Context, daemon Daemon) {
	sandboxes, _ := daemon.List(ctx)
	for _, s := range sandboxes {
		if s.Labels[mark] != "" && s.Team == "" && s.Workspace == nil && time.Since(s.CreatedAt) > leftoverAge {
			_ = daemon.Remove(ctx, s.ID, true)
		}
	}
	images, _ := daemon.Images(ctx)
	for _, image := range images {
		if image.Labels[mark] != "" && len(image.Names) == 1 && strings.HasPrefix(image.Names[0], mark+":") && time.Since(image.AddedAt) > leftoverAge {
			_ = daemon.RemoveImage(ctx, image.Names[0])
		}
	}
}

func (t *trial) removeLater(id string) {
	t.later(func(ctx context.Context) error { return t.Remove(ctx, id, true) })
}

// create makes a sandbox of the tier, which lasts as long as the trial.
func (t *trial) create(request api.CreateRequest) (*api.Sandbox, error) {
	request.Isolation, request.Labels = t.tier.Name, map[string]string{mark: fmt.Sprint(t.answer.Number)}
	// A create that is cut short as it succeeds would leave a sandbox whose id is not known.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.ctx), questionTimeout)
	defer cancel()
	if err := t.ctx.Err(); err != nil {
		return nil, err
	}
	sandbox, err := t.Create(ctx, request)
	if err == nil {
		t.removeLater(sandbox.ID)
	}
	return sandbox, err
}

// createWithProbe is create for a sandbox that has the probe, and so needs no program of its image.
func (t *trial) createWithProbe(request api.CreateRequest) (*api.Sandbox, error) {
	sandbox, err := t.create(request)
	if err != nil {
		return nil, err
	}
	program, err := t.program(probePath)
	if err == nil {
		_, err = t.WriteTar(t.ctx, sandbox.ID, api.ArchiveRequest{Path: "."}, pack(program))
	}
	return sandbox, err
}

// output keeps the start of what a guest writes.
type output struct{ strings.Builder }

func (o *output) Write(data []byte) (int, error) {
	o.Builder.Write(data[:min(len(data), maxOutputBytes-o.Len())])
	return len(data), nil
}

// try runs a command, which may fail.
func (t *trial) try(id, user string, argv ...string) (text string, status int, _ error) {
	var out output
	command := api.Command{Argv: api.Texts(argv), User: user}
	if user != "" {
		command.Workdir = api.DefaultHome // where the probe is
	}
	exit, err := t.Exec(t.ctx, id, command, client.Streams{Stdout: &out, Stderr: &out})
	if err != nil {
		return "", 0, err
	}
	return strings.TrimSpace(out.String() + "\n" + exit.Reason), exit.Status, nil
}

// run runs a command that has to succeed.
func (t *trial) run(id, user string, argv ...string) (string, error) {
	text, status, err := t.try(id, user, argv...)
	if err == nil && status != 0 {
		err = fmt.Errorf("%s ended with status %d: %.200s", argv[0], status, text)
	}
	return text, err
}

func probe(args ...string) []string { return append([]string{probePath, ProbeCommand}, args...) }

// await reports whether the condition came to hold within the time that it should take, and patience.
func (t *trial) await(should time.Duration, condition func() (bool, error)) (bool, error) {
	for deadline := time.Now().Add(should + t.options.Patience); ; time.Sleep(pollEvery) {
		if holds, err := condition(); holds || err != nil || time.Now().After(deadline) {
			return holds, err
		}
	}
}

// percentile is by the nearest rank.
func percentile(times []time.Duration, p float64) time.Duration {
	return slices.Sorted(slices.Values(times))[int(math.Ceil(p/100*float64(len(times))))-1]
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func timeText(d time.Duration) string {
	if d < time.Second {
		return fmt.Sprintf("%.0f ms", milliseconds(d))
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

func sizeText(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
