package driver

import "github.com/paddock-sandbox/paddock/api"

// Has declares a capability.
func Has(name string) api.Capability { return api.Capability{Name: name, Has: true} }

// Lacks declares a gap. Fix is empty if nothing on this tier would close it.
func Lacks(name, why, fix string) api.Capability {
	return api.Capability{Name: name, Why: why, Fix: fix}
}

// Unavailable is the Probe of a tier that cannot run here.
func Unavailable(problem, fix string) api.Tier { return api.Tier{Problem: problem, Fix: fix} }
