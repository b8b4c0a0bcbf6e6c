package repotest

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/paddock-sandbox/paddock/"

// The daemon links all that is banned here, which shows that no ban is of a vanished package.
const daemon = "cmd/paddockd"

// testRigs are packages that no program may link. The lab, for one, takes over a process that is started under its name.
var testRigs = []string{"testing", "internal/lab", "internal/e2e"}

var bans = []struct {
	packages, banned []string
	reason           string
}{
	{
		[]string{"api", "client", "cmd/paddock"},
		[]string{"gvisor.dev/gvisor", "database/sql", "internal/sandbox", "internal/driver", "internal/workspace", "internal/layer"},
		"a client starts quickly, runs on any system, and reaches sandboxes through the API alone",
	},
	{
		[]string{"cmd/paddock-guest"},
		[]string{"gvisor.dev/gvisor", "database/sql", "internal/sandbox", "internal/config", "internal/paths"},
		"the agent is in every guest, and knows nothing of the host",
	},
	{
		[]string{"cmd/paddock-disk", "cmd/paddock-gvisor", "cmd/paddock-vm", "cmd/paddock-native"},
		[]string{"internal/store", "internal/sandbox", "internal/server"},
		"what faces a guest holds none of the daemon's powers",
	},
	{
		[]string{"internal/driver", "internal/sandbox", "internal/server"},
		[]string{"internal/driver/gvisor"},
		"only the daemon's wiring names a driver",
	},
	{
		[]string{"internal/sandbox", "internal/workspace", "internal/driver/gvisor"},
		[]string{"internal/server"},
		"the edges depend on the core, and not the reverse",
	},
	{
		[]string{"cmd/paddock-guest", "cmd/paddock-disk", "cmd/paddock-gvisor", "cmd/paddock-vm", "cmd/paddock-native"},
		[]string{"internal/secret", "internal/trust", "internal/image/registry", "internal/bucket"},
		"what a guest could take over has no code that opens the user's keys",
	},
	{
		[]string{"internal/sandbox", "internal/store", "internal/driver", "internal/egress", "internal/workspace"},
		[]string{"internal/e2b", "internal/daytona", "internal/vercel", "internal/adapter", "internal/mcp", "internal/console", "internal/edge"},
		"a vendor's types stop at its adapter",
	},
	{
		[]string{"internal/policy"},
		[]string{"internal/egress", "internal/link", "internal/netlog", "internal/secret"},
		"a verdict is a pure function, which the gateway and `net explain` share",
	},
}

func TestImportsGoOneWay(t *testing.T) {
	list := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`, "./...")
	list.Dir = root
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	deps := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "")) {
		words := strings.Fields(line)
		deps[words[0]] = words
	}
	links := func(from, to string) bool {
		if deps[from] == nil {
			t.Fatalf("there is no package %s", from)
		}
		return slices.ContainsFunc(deps[from], func(dep string) bool { return strings.HasPrefix(dep+"/", to+"/") })
	}
	for name := range deps {
		for _, rig := range testRigs {
			if strings.HasPrefix(name, "cmd/") && links(name, rig) {
				t.Errorf("%s links %s, which is for tests alone", name, rig)
			}
		}
	}
	for _, ban := range bans {
		for _, banned := range ban.banned {
			if !links(daemon, banned) {
				t.Errorf("the ban on %s is stale", banned)
			}
			for _, from := range ban.packages {
				if links(from, banned) {
					t.Errorf("%s links %s, but %s", from, banned, ban.reason)
				}
			}
		}
	}
}
