package batch

import (
	"cmp"
	"context"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
)

const (
	// wholeHost is the room that the running tasks share.
	wholeHost = 1 << 30
	// What a task without limits is taken to use. Agents mostly wait for their model.
	usualMemory = 256 << 20
	usualCPUs   = 0.125
)

// capacity is what a batch may fill. A zero field sets no bound.
type capacity struct {
	jobs   int
	memory int64
	cpus   int
}

func measureCapacity(ctx context.Context, daemon *client.Client, jobs int) (capacity, error) {
	if jobs > 0 {
		return capacity{jobs: jobs}, nil
	}
	status, err := daemon.DaemonStatus(ctx)
	if err != nil {
		return capacity{}, err
	}
	if status.Memory.CapBytes == 0 { // a cluster's replica runs nothing itself
		return measureCluster(ctx, daemon)
	}
	free := status.Memory.CapBytes - status.Memory.UsedBytes + status.Pool.UsedBytes
	// Idle sandboxes are paused to make room, so some can be counted on.
	return capacity{memory: max(free, status.Memory.CapBytes/2, 1), cpus: status.CPUs}, nil
}

func measureCluster(ctx context.Context, replica *client.Client) (capacity, error) {
	members, err := replica.Members(ctx)
	total := capacity{memory: 1}
	for _, member := range members {
		if member.Role == api.RoleNode && member.State == api.MemberReady {
			total.memory += max(member.Load.FreeBytes, member.Load.MemoryBytes/2)
		}
	}
	return total, err
}

// share is the part of the room that a task takes: that of whichever it has more of, memory or processors.
func (c capacity) share(task *Task) int64 {
	if c.jobs > 0 {
		return wholeHost / int64(c.jobs)
	}
	limits := task.Settings.Limits()
	part := float64(cmp.Or(limits.MemoryBytes, usualMemory)) / float64(c.memory)
	if c.cpus > 0 {
		part = max(part, cmp.Or(limits.CPUs, usualCPUs)/float64(c.cpus))
	}
	return max(int64(min(part, 1)*wholeHost), 1)
}
