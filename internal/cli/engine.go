package cli

import (
	"context"
	"regexp"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
)

// engineCall finds a container engine where a command's name would be, also in a shell's script.
var engineCall = regexp.MustCompile(`(^|sh -\w*c |[;&|\n]\s*)(sudo (-\w+ )*)?(\S*/)?(dockerd?|docker-compose|podman|podman-compose|nerdctl|containerd)(\s|$)`)

// explainEngine follows a failed command. An engine's own errors speak of sockets and mounts, and not of the tier that it needs.
func (a *app) explainEngine(ctx context.Context, sandboxRef string, argv []string) {
	if !engineCall.MatchString(strings.Join(argv, " ")) {
		return
	}
	if sandbox, err := a.client.Inspect(ctx, sandboxRef); err == nil && sandbox.Isolation != api.MicroVMTier {
		a.sayf("no container engine runs on the %s tier. For one, make the sandbox with --isolation %s", sandbox.Isolation, api.MicroVMTier)
	}
}
