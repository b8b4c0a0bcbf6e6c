package check

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/api"
)

// The sizes of the experiments, in MiB. Each hog ends by itself, so a broken limit harms nothing.
const (
	memoryLimit, withinMemory, pastMemory = 256, 32, 384
	diskRoom, withinDisk, pastDisk        = 48, 4, 80

	crowd = 8
)

const statusKilled = 128 + 9

func (t *trial) size() error {
	usual, each, err := t.crowd()
	if err != nil {
		return err
	}
	for _, limit := range []func() error{t.diskLimit, t.memoryLimit} {
		if err := limit(); err != nil {
			return err
		}
	}
	status, err := t.DaemonStatus(t.ctx)
	if err != nil {
		return err
	}
	t.figure("most_cpus", usual.Limits.CPUs)
	t.figure("memory_cap_bytes", float64(status.Memory.CapBytes))
	t.configured("One may have up to %g CPUs and %s of memory, which is also the cap over all: room for about %d idle ones in memory. The default disk is %s.",
		usual.Limits.CPUs, sizeText(status.Memory.CapBytes), status.Memory.CapBytes/max(each, 1), sizeText(usual.Limits.DiskBytes))
	return nil
}

// crowd runs several sandboxes at once. It returns one, and the memory that each takes.
func (t *trial) crowd() (_ *api.Sandbox, each int64, _ error) {
	var sandboxes [crowd]*api.Sandbox
	var group errgroup.Group
	for i := range sandboxes {
		group.Go(func() (err error) {
			if sandboxes[i], err = t.create(api.CreateRequest{}); err == nil {
				_, err = t.run(sandboxes[i].ID, "", "true")
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, 0, err
	}
	for _, sandbox := range sandboxes {
		read, err := t.await(time.Second, func() (bool, error) {
			samples, err := t.UsageSamples(t.ctx, sandbox.ID, time.Time{})
			if len(samples) > 0 && samples[len(samples)-1].State != api.Starting && samples[len(samples)-1].MemoryBytes > 0 {
				each += samples[len(samples)-1].MemoryBytes / crowd
				return true, nil
			}
			return false, err
		})
		if err == nil && !read {
			err = errors.New("the meter gave no reading of a running sandbox's memory")
		}
		if err := cmp.Or(err, t.Remove(t.ctx, sandbox.ID, true)); err != nil {
			return nil, 0, err
		}
	}
	t.figure("idle_memory_bytes", float64(each))
	t.measured("%d were started at once, and took %s each.", crowd, sizeText(each))
	return sandboxes[0], each, nil
}

// endedFor reports whether the daemon has ended a sandbox, for a reason with that word in it.
func (t *trial) endedFor(id, word string) bool {
	now, err := t.Inspect(t.ctx, id)
	return err == nil && now.State == api.Crashed && strings.Contains(now.Reason, word)
}

// createLimited makes a sandbox with limits, and runs a control in it that stays within them.
// It returns no id if the daemon says that it cannot keep them.
func (t *trial) createLimited(limits api.Limits, control []string) (id string, _ error) {
	sandbox, err := t.createWithProbe(api.CreateRequest{Limits: limits})
	if api.IsKind(err, api.Unsupported) {
		t.answer.Status = Limit
		t.measured("A limit is refused: %s.", err)
		return "", nil
	} else if err != nil {
		return "", err
	}
	_, err = t.run(sandbox.ID, "", control...)
	return sandbox.ID, err
}

func (t *trial) memoryLimit() error {
	id, err := t.createLimited(api.Limits{MemoryBytes: memoryLimit * mib}, probe("allocate", strconv.Itoa(withinMemory)))
	if id == "" || err != nil {
		return err
	}
	ended := "a process that passed it"
	switch text, status, err := t.try(id, "", probe("allocate", strconv.Itoa(pastMemory), t.options.Patience.String())...); {
	case t.endedFor(id, "memory"):
		ended = "the sandbox when a process passed it"
	case err != nil:
		return err
	case status == 0:
		return brokenf("a process held %d MiB under a memory limit of %d MiB", pastMemory, memoryLimit)
	case status != statusKilled && !strings.Contains(text, "memory"):
		return fmt.Errorf("a process ended with status %d, and not for want of memory: %.200s", status, text)
	}
	t.measured("A memory limit of %d MiB ended %s, and let one within it be.", memoryLimit, ended)
	return nil
}

// diskLimit allows for a tier that cannot refuse a write, and ends the sandbox soon after instead.
func (t *trial) diskLimit() error {
	program, err := os.Stat(t.options.Program)
	if err != nil {
		return err
	}
	limit := (program.Size()/mib + diskRoom) * mib
	id, err := t.createLimited(api.Limits{DiskBytes: limit}, probe("write", strconv.Itoa(withinDisk), "within"))
	if id == "" || err != nil {
		return err
	}
	text, status, err := t.try(id, "", probe("write", strconv.Itoa(pastDisk), "past")...)
	if err == nil && (strings.Contains(text, "no space") || strings.Contains(text, "quota")) {
		t.measured("A disk limit of %s refused a write past it, and took one within it.", sizeText(limit))
		return nil
	}
	switch ended, _ := t.await(0, func() (bool, error) { return t.endedFor(id, "disk limit"), t.ctx.Err() }); {
	case ended:
		t.measured("A disk limit of %s took a write within it. One past it was not refused, but ended the sandbox.", sizeText(limit))
		return nil
	case err != nil:
		return err
	case status == 0:
		return brokenf("a sandbox wrote past its disk limit of %s", sizeText(limit))
	}
	return fmt.Errorf("a write failed, and not for want of space: %.200s", text)
}
