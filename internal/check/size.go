package check

import (
	"cmp"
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

func (t *trial) size() error {
	usual, each, err := t.crowd()
	if err != nil {
		return err
	}
	if err := t.limits(); err != nil {
		return err
	}
	status, err := t.DaemonStatus(t.ctx)
	if err != nil {
		return err
	}
	t.figure("most_cpus", usual.Limits.CPUs)
	t.figure("memory_cap_bytes", float64(status.Memory.CapBytes))
	t.configured("One may have up to %g CPUs and %s of memory, which is also the cap over all: room for about %d idle ones, and paused ones take none. The default disk is %s.",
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
		_, err := t.await(time.Second, func() (bool, error) {
			samples, err := t.UsageSamples(t.ctx, sandbox.ID, time.Time{})
			if len(samples) > 0 && samples[len(samples)-1].State != api.Starting {
				each += samples[len(samples)-1].MemoryBytes / crowd
				return true, nil
			}
			return false, err
		})
		if err := cmp.Or(err, t.Remove(t.ctx, sandbox.ID, true)); err != nil {
			return nil, 0, err
		}
	}
	t.figure("idle_memory_bytes", float64(each))
	t.measured("%d were started at once, and took %s each.", crowd, sizeText(each))
	return sandboxes[0], each, nil
}

// limits tries to pass a disk limit and a memory limit, each after a control that stays within it.
func (t *trial) limits() error {
	program, err := os.Stat(t.options.Program)
	if err != nil {
		return err
	}
	limits := api.Limits{MemoryBytes: memoryLimit * mib, DiskBytes: (program.Size()/mib + diskRoom) * mib}
	sandbox, err := t.createWithProbe(api.CreateRequest{Limits: limits})
	if api.IsKind(err, api.Unsupported) {
		t.answer.Status = Limit
		t.measured("A sandbox with a limit on its disk is refused: %s.", err)
		limits.DiskBytes = 0
		sandbox, err = t.createWithProbe(api.CreateRequest{Limits: limits})
	}
	if err != nil {
		return err
	}
	if limits.DiskBytes > 0 {
		if err := t.diskLimit(sandbox.ID, limits.DiskBytes); err != nil {
			return err
		}
	}
	if _, err := t.run(sandbox.ID, "", probe("allocate", strconv.Itoa(withinMemory))...); err != nil {
		return err
	}
	_, status, err := t.try(sandbox.ID, "", probe("allocate", strconv.Itoa(pastMemory), t.options.Patience.String())...)
	if err != nil {
		if now, _ := t.Inspect(t.ctx, sandbox.ID); now == nil || !strings.Contains(now.Reason, "memory") {
			return err
		}
	} else if status == 0 {
		return brokenf("a process held %d MiB under a memory limit of %d MiB", pastMemory, memoryLimit)
	}
	t.measured("A memory limit of %d MiB ended a process that passed it, and none within it.", memoryLimit)
	return nil
}

func (t *trial) diskLimit(id string, limit int64) error {
	if _, err := t.run(id, "", probe("write", strconv.Itoa(withinDisk), "within")...); err != nil {
		return err
	}
	switch text, status, err := t.try(id, "", probe("write", strconv.Itoa(pastDisk), "past")...); {
	case err != nil:
		return err
	case status == 0:
		return brokenf("a sandbox wrote past its disk limit of %s", sizeText(limit))
	case !strings.Contains(text, "no space") && !strings.Contains(text, "quota"):
		return fmt.Errorf("a write failed, and not for want of space: %.200s", text)
	}
	t.measured("A disk limit of %s refused a write past it, and none within it.", sizeText(limit))
	_, err := t.run(id, "", "rm", "past")
	return err
}
