package cost

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// rejoin is the longest gap between two runs that is no pause, but a fork's freeze or the turn of a day.
const rejoin = 2 * time.Second

// Sandbox is the work of one sandbox.
type Sandbox struct {
	// VCPUs and GiB are the size that it was asked to have. For zero, it is sized by what it used.
	VCPUs, GiB float64
	// Timeout is the one that it was made with, or zero.
	Timeout time.Duration
	// DiskGiBHours includes the time that it was asleep.
	DiskGiBHours float64
	// Runs are the times that it was running, in order.
	Runs []Run
}

// Run is one unbroken time in which a sandbox was running.
type Run struct {
	Began time.Time
	// Quiet is the part of Length, at its end, in which it waited to be frozen.
	Length, Quiet               time.Duration
	CPUHours, GiBHours, PeakGiB float64
}

// session is one unbroken time for which a provider's meter runs.
type session struct {
	began, ends                 time.Time
	ran                         time.Duration
	cpuHours, gibHours, peakGiB float64
}

// ceil forgives what floating point adds to a whole number.
func ceil(n float64) float64 { return math.Ceil(n - 1e-9) }

// size gives a sandbox that had no limits the whole vCPUs, and the half GiBs, that would have held it.
func (s Sandbox) size() (vcpus, gib float64) {
	const burst = 10 * time.Second // a shorter run shows its start more than its need
	busiest, largest := 1.0, 0.5
	for _, run := range s.Runs {
		busiest = max(busiest, math.Round(run.CPUHours/max(run.Length, burst).Hours()+0.4))
		largest = max(largest, ceil(run.PeakGiB*2)/2)
	}
	return cmp.Or(s.VCPUs, busiest), cmp.Or(s.GiB, largest)
}

// sessions joins the runs that begin while the provider's meter is still going.
func (p provider) sessions(s Sandbox, tails bool) (all []session) {
	timeout := p.Timeout.Duration
	if p.OwnTimeout {
		timeout = cmp.Or(s.Timeout, timeout)
		timeout = min(timeout, cmp.Or(p.LongestTimeout.Duration, timeout))
	}
	for _, run := range s.Runs {
		if len(all) == 0 || run.Began.Sub(all[len(all)-1].ends) > rejoin {
			all = append(all, session{began: run.Began})
		}
		last, length := &all[len(all)-1], run.Length
		if !tails {
			length -= run.Quiet
		} else if p.Tail.Duration > 0 {
			length += p.Tail.Duration - run.Quiet
		}
		length += run.Began.Sub(last.began)
		if tails {
			length = max(length, timeout)
		}
		if step := p.RoundUp.Duration; step > 0 {
			length = (length + step - 1).Truncate(step)
		}
		last.ends = last.began.Add(max(length, last.ends.Sub(last.began)))
		last.ran += run.Length
		last.cpuHours, last.gibHours, last.peakGiB = last.cpuHours+run.CPUHours, last.gibHours+run.GiBHours, max(last.peakGiB, run.PeakGiB)
	}
	return all
}

// sizePrice is the hourly price of the cheapest listed size that is large enough. If none is, several are taken.
func (p provider) sizePrice(vcpus, gib float64) (price float64, guessed bool) {
	var fitting, several []float64
	for _, s := range p.Sizes {
		count := ceil(gib / s.Memory.n)
		if s.VCPU.n > 0 {
			count = max(count, ceil(vcpus/s.VCPU.n))
		}
		if several = append(several, count*s.Price.hourly); count <= 1 {
			fitting = append(fitting, s.Price.hourly)
		}
	}
	switch {
	case len(fitting) > 0:
		return slices.Min(fitting), false
	case len(several) > 0:
		return slices.Min(several), true
	}
	return 0, false
}

// bill prices one sandbox before fees, and says whether it needed a size that is not listed.
func (p provider) bill(s Sandbox, tails bool, add func(when time.Time, usd float64)) (guessed bool) {
	vcpus, gib := s.size()
	vcpus, gib = max(vcpus, p.SmallestVCPU.n), max(gib, p.SmallestMemory.n)
	if p.WholeVCPUs {
		vcpus = ceil(vcpus)
	}
	hourly, guessed := p.sizePrice(vcpus, gib)
	sessions := p.sessions(s, tails)
	for _, each := range sessions {
		hours := each.ends.Sub(each.began).Hours()
		cpuHours := choose(p.CPUBilled, vcpus*hours*cmp.Or(p.CPUShare.n, 1), max(each.cpuHours, p.LeastBusyVCPU.n*hours), 0)
		// A sandbox goes on holding its memory while the meter runs on.
		gibHours := choose(p.MemoryBilled, gib*hours, each.gibHours/max(each.ran, 1).Hours()*hours, max(each.peakGiB, p.SmallestMemory.n)*hours)
		add(each.began, cpuHours/cmp.Or(p.VCPUsPerCPU.n, 1)*p.CPU.hourly+gibHours*p.Memory.hourly+(hourly+p.Base.hourly)*hours)
	}
	var first time.Time
	if len(sessions) > 0 {
		first = sessions[0].began
	}
	add(first, s.DiskGiBHours*p.Disk.hourly)
	return guessed && len(sessions) > 0
}

func choose(billed billing, asAllocated, asUsed, atPeak float64) float64 {
	switch billed.word {
	case used:
		return asUsed
	case peak:
		return atPeak
	case higher:
		return max(asAllocated, asUsed)
	}
	return asAllocated
}
