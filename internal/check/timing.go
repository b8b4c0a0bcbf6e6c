package check

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	// So many creates are timed, or as many as fit in startsFor, but at least fewestStarts.
	starts, fewestStarts = 20, 5
	startsFor            = 15 * time.Second

	idleTime = 6 * time.Second
	// frozenCPUs is the most that a frozen sandbox's kernel may use.
	frozenCPUs = 0.02
)

func (t *trial) start() error {
	before, err := t.DaemonStatus(t.ctx)
	if err != nil {
		return err
	}
	var times []time.Duration
	for first := time.Now(); len(times) < fewestStarts || len(times) < starts && time.Since(first) < startsFor; {
		word, began := rand.Text(), time.Now()
		sandbox, err := t.create(api.CreateRequest{})
		if err != nil {
			return err
		}
		text, _, err := t.try(sandbox.ID, "", "echo", word)
		if times = append(times, time.Since(began)); err != nil {
			return err
		}
		if text != word {
			return brokenf("the first command of sandbox number %d printed %.100q, and not what it was given", len(times), text)
		}
		if err := t.Remove(t.ctx, sandbox.ID, true); err != nil {
			return err
		}
	}
	after, err := t.DaemonStatus(t.ctx)
	if err != nil {
		return err
	}
	median, p95, warm := percentile(times, 50), percentile(times, 95), min(after.Pool.Hits-before.Pool.Hits, int64(len(times)))
	t.figure("median_ms", milliseconds(median))
	t.figure("p95_ms", milliseconds(p95))
	t.measured("Median %s, p95 %s, over %d sandboxes in turn, of which %d came from the warm pool.", timeText(median), timeText(p95), len(times), warm)
	return nil
}

// within returns the samples whose whole interval lay in a state.
func within(samples []api.UsageSample, state api.State) (whole []api.UsageSample) {
	for i := 1; i < len(samples); i++ {
		if samples[i].State == state && samples[i-1].State == state {
			whole = append(whole, samples[i])
		}
	}
	return whole
}

func (t *trial) waiting() error {
	sandbox, err := t.create(api.CreateRequest{IdleMS: idleTime.Milliseconds()})
	if err != nil {
		return err
	}
	process := findProcess(sandbox.PID)
	if _, err := t.Spawn(t.ctx, sandbox.ID, api.Command{Argv: []api.Text{"sleep", "3600"}}); err != nil {
		return err
	}
	rest, began := api.Running, time.Now()
	if t.tier.Has(api.CanKeepMemory) {
		rest = api.Paused
	} else if t.tier.Has(api.CanFreeze) {
		rest = api.Frozen
	}
	var samples []api.UsageSample
	rested, err := t.await(idleTime, func() (_ bool, err error) {
		samples, err = t.UsageSamples(t.ctx, sandbox.ID, began)
		return len(within(samples, rest)) > 0 || rest == api.Paused && len(samples) > 0 && samples[len(samples)-1].State == rest, err
	})
	if err != nil {
		return err
	}
	if !rested {
		return brokenf("a waiting sandbox with an idle time of %s was not %s after %s", idleTime, rest, timeText(time.Since(began)))
	}
	for _, state := range []api.State{api.Running, api.Frozen} {
		if err := t.describeWait(state, within(samples, state)); err != nil {
			return err
		}
	}
	if rest != api.Paused {
		t.configured("It is never paused, so it holds that memory until it is stopped.")
		t.limited(api.CanKeepMemory)
		return nil
	}
	if last := samples[len(samples)-1]; last.MemoryBytes != 0 {
		return brokenf("a paused sandbox holds %s of memory", sizeText(last.MemoryBytes))
	}
	if err := t.wantEnded(process); err != nil {
		return err
	}
	if process.seen() {
		t.measured("Paused, which it was by itself: its process on the host has ended, so no CPU and no memory.")
	} else {
		t.measured("It was paused by itself.")
		t.configured("A paused sandbox has no process, so no CPU and no memory. The daemon's processes cannot be seen from here.")
	}
	t.configured("It is frozen after half of its idle time, and paused after all of it. The default is %s.", api.DefaultIdleMS*time.Millisecond)
	return nil
}

// describeWait goes by the quietest second, since others hold the start or the save.
func (t *trial) describeWait(state api.State, samples []api.UsageSample) error {
	if len(samples) == 0 {
		return nil
	}
	quietest := slices.MinFunc(samples, func(a, b api.UsageSample) int { return cmp.Compare(a.CPUs, b.CPUs) })
	if state == api.Frozen && quietest.CPUs > frozenCPUs {
		return brokenf("a frozen sandbox uses %.1f%% of a CPU", 100*quietest.CPUs)
	}
	t.figure(fmt.Sprint(state, "_cpus"), quietest.CPUs)
	t.figure(fmt.Sprint(state, "_memory_bytes"), float64(quietest.MemoryBytes))
	t.measured("Waiting while %s: %.2f%% of a CPU and %s of memory.", state, 100*quietest.CPUs, sizeText(quietest.MemoryBytes))
	return nil
}

func (t *trial) lifetime() error {
	const short, year = time.Second, 365 * 24 * time.Hour
	var sandboxes [3]*api.Sandbox
	for i, timeout := range []time.Duration{0, year, short} {
		var err error
		if sandboxes[i], err = t.create(api.CreateRequest{Limits: api.Limits{TimeoutMS: timeout.Milliseconds()}}); err != nil {
			return err
		}
	}
	began := time.Now()
	stopped, err := t.await(short, func() (bool, error) {
		now, err := t.Inspect(t.ctx, sandboxes[2].ID)
		return err == nil && now.State == api.Stopped && now.PID == 0, err
	})
	took := time.Since(began)
	if err != nil {
		return err
	}
	if !stopped {
		return brokenf("a sandbox with a timeout of %s was not stopped after %s", short, timeText(took))
	}
	for _, sandbox := range sandboxes[:2] {
		switch now, err := t.Inspect(t.ctx, sandbox.ID); {
		case err != nil:
			return err
		case now.State == api.Stopped || now.State == api.Crashed || !now.ExpiresAt.IsZero() && time.Until(now.ExpiresAt) < year-time.Hour:
			return broken("a sandbox gets less time than it was given")
		}
	}
	t.configured("As long as you like: a sandbox has no deadline unless it is given one, and one of a year is accepted.")
	t.measured("A timeout of 1 s had stopped its sandbox after %s, while the others ran on.", timeText(took))
	return nil
}

func (t *trial) availability() error {
	asked := time.Now()
	record, err := t.Availability(t.ctx)
	if err != nil {
		return err
	}
	if record.RecordedAt.Before(asked.Add(-time.Minute)) {
		return broken("the daemon is up, and its record does not say so")
	}
	seconds := func(n float64) time.Duration { return time.Duration(n * float64(time.Second)).Round(time.Second) }
	since := record.Since.Format("2006-01-02 15:04 UTC")
	t.figure("up_seconds", record.UpSeconds)
	t.figure("crashes", float64(record.Crashes))
	if !record.Serving {
		t.measured("By its own record, since %s: up for %s. Crashes: %d.", since, seconds(record.UpSeconds), record.Crashes)
		t.configured("This daemon starts on demand, so time without it is no outage. Under `paddock serve` this is a percentage.")
		return nil
	}
	// Rounded down, so that no outage is rounded away.
	percent := math.Floor(1e5*(1-record.DownSeconds/max(record.UpSeconds+record.DownSeconds, 1e-9))) / 1e3
	t.figure("available_percent", percent)
	t.measured("By its own record, %g%% since %s: up for %s and down for %s, at longest for %s. Crashes: %d.",
		percent, since, seconds(record.UpSeconds), seconds(record.DownSeconds), seconds(record.LongestOutageSeconds), record.Crashes)
	return nil
}
