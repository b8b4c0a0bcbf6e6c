//go:build linux

package daytona

import (
	"net/netip"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/adapter"
	"github.com/paddock-sandbox/paddock/internal/e2b"
)

type network struct {
	NetworkBlockAll  *bool  `json:"networkBlockAll,omitempty"`
	NetworkAllowList string `json:"networkAllowList,omitempty"`
	DomainAllowList  string `json:"domainAllowList,omitempty"`
}

func splitList(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
}

// reach opens the internet only for networkBlockAll: false, with no list.
func (n network) reach() (e2b.Reach, error) {
	ranges := splitList(n.NetworkAllowList)
	for _, entry := range ranges {
		if _, err := netip.ParsePrefix(entry); err != nil {
			return e2b.Reach{}, api.Errorf(api.Invalid, "networkAllowList takes CIDRs, and %.100q is none", entry)
		}
	}
	reach := e2b.Reach{Allow: append(ranges, splitList(n.DomainAllowList)...)}
	listed := n.NetworkAllowList+n.DomainAllowList != ""
	switch {
	case listed && n.NetworkBlockAll != nil && *n.NetworkBlockAll:
		return reach, api.Errorf(api.Invalid, "networkBlockAll contradicts an allow list").WithHint("A list alone blocks all that is not on it.")
	case listed:
		reach.Open = new(false)
	case n.NetworkBlockAll != nil:
		reach.Open = new(!*n.NetworkBlockAll)
	}
	return reach, nil
}

func setNetwork(c *call) (any, error) {
	kept := adapter.Notes[notes](c.Box)
	kept.Network = network{}
	if err := c.Read(&kept.Network); err != nil {
		return nil, err
	}
	reach, err := kept.Network.reach()
	if err != nil {
		return nil, err
	}
	return reloaded(c, c.Box.ID, c.Control.SetReach(c, c.Box, reach, adapter.Encode(kept)))
}
