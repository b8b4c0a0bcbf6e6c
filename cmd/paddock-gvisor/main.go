// Command paddock-gvisor is gVisor's kernel, which the daemon starts once for
// each sandbox. It is not runsc: the driver does that program's work itself. For
// a stock runsc, build gvisor.dev/gvisor/runsc and its sidecars from the module.
package main

import (
	"gvisor.dev/gvisor/runsc/cli/sentrycli"
	"gvisor.dev/gvisor/runsc/gvisorbinaries"

	"github.com/paddock-sandbox/paddock/internal/driver/gvisor/killable"
	"github.com/paddock-sandbox/paddock/internal/hostproc"
)

func main() {
	hostproc.AwaitRelease()
	killable.Install()
	sentrycli.Main(&gvisorbinaries.GvisorSentry)
}
