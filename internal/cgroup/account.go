//go:build linux

package cgroup

import (
	"slices"
	"time"
)

// accounting is the v1 controller that counts CPU time. On v2 every cgroup does.
const accounting Controller = "cpuacct"

// CPUTime is how long the cgroup's processes have run, those that have ended included.
// It reports false if the cgroup does not count that, or has gone.
func (g Group) CPUTime() (time.Duration, bool) {
	for _, dir := range g {
		if !dir.V2 {
			if usage := words(dir.Path, "cpuacct.usage"); len(usage) > 0 {
				return time.Duration(number(usage, 0)), true
			}
			continue
		}
		stat := words(dir.Path, "cpu.stat")
		if i := slices.Index(stat, "usage_usec"); i >= 0 {
			return time.Duration(number(stat, i+1)) * time.Microsecond, true
		}
	}
	return 0, false
}
