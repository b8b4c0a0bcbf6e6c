package meter

import (
	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/cost"
)

// Rates are what the operator charges, in a currency of their choice.
type Rates api.Rates

// RatesOf reads the rates from the daemon's settings.
func RatesOf(s config.Settings) Rates {
	return Rates{
		SandboxHour: s.Amount(config.RateSandbox),
		CPUHour:     s.Amount(config.RateCPU), AllocatedCPUHour: s.Amount(config.RateAllocatedCPU),
		MemoryGiBHour: s.Amount(config.RateMemory), AllocatedMemoryGiBHour: s.Amount(config.RateAllocatedMemory),
		DiskGiBMonth: s.Amount(config.RateDisk), TrafficGiB: s.Amount(config.RateTraffic),
	}
}

func (r Rates) charge(u api.Usage) float64 {
	return r.SandboxHour*(u.RunningSeconds+u.FrozenSeconds)/3600 +
		r.CPUHour*u.CPUSeconds/3600 + r.AllocatedCPUHour*u.AllocatedCPUHours +
		r.MemoryGiBHour*u.MemoryGiBHours + r.AllocatedMemoryGiBHour*u.AllocatedMemoryGiBHours +
		r.DiskGiBMonth*u.DiskGiBHours/cost.Month.Hours() +
		r.TrafficGiB*float64(u.SentBytes+u.ReceivedBytes)/gib
}
