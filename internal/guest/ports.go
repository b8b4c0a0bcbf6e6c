//go:build linux

package guest

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	stateListening = "0A"
	maxListedPorts = 1000
)

func listeningPorts() []api.Port {
	ports := []api.Port{}
	for _, name := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		table, _ := os.ReadFile(name) // a kernel without IPv6 has only the first
		for line := range strings.Lines(string(table)) {
			// Number, local ADDRESS:PORT, remote ADDRESS:PORT, state.
			if fields := strings.Fields(line); len(fields) > 3 && fields[3] == stateListening {
				_, hex, _ := strings.Cut(fields[1], ":")
				if port, err := strconv.ParseUint(hex, 16, 16); err == nil {
					ports = append(ports, api.Port{Port: int(port)})
				}
			}
		}
	}
	slices.SortFunc(ports, func(a, b api.Port) int { return a.Port - b.Port })
	ports = slices.Compact(ports)
	return ports[:min(len(ports), maxListedPorts)]
}
