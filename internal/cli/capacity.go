package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/paddock-sandbox/paddock/api"
)

// linger returns a context that ends a second after ctx. A create that is given up
// just as it succeeds would leave a sandbox whose id no one knows, so one that is
// nearly done may finish. One that waits for memory does not hold up Ctrl-C.
func linger(ctx context.Context) (context.Context, func()) {
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, cancel) })
	return lingering, func() { stop(); cancel() }
}

func memorySize(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func describeMemory(memory api.MemoryStatus) string {
	text := fmt.Sprintf("%s of %s", memorySize(memory.UsedBytes), memorySize(memory.CapBytes))
	if memory.Waiting > 0 {
		text += fmt.Sprintf(", %d waiting", memory.Waiting)
	}
	return text
}

func describePool(pool api.PoolStatus) string {
	if pool.BudgetBytes == 0 {
		return "off"
	}
	return fmt.Sprintf("%d ready, in %s of %s; hits %d, misses %d",
		pool.Ready, memorySize(pool.UsedBytes), memorySize(pool.BudgetBytes), pool.Hits, pool.Misses)
}

func (e *examination) checkMemoryCap(memory api.MemoryStatus) {
	detail := memorySize(memory.CapBytes) + " over all sandboxes, "
	if memory.Enforcement == "watchdog" {
		e.note("memory cap", checkWarned, detail+"best effort: it can be passed for a moment, and while no daemon runs", delegateCgroup)
		return
	}
	e.note("memory cap", checkOK, detail+"kept by "+memory.Enforcement, "")
}
