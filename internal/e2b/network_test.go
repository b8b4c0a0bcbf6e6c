//go:build linux

package e2b

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/policy"
)

func TestAllowBeatsDeny(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	address := func(last int) netip.Addr { return netip.AddrFrom4([4]byte{203, 0, 113, byte(last)}) }
	ranges := func() (list []string) {
		for range random.IntN(4) {
			list = append(list, netip.PrefixFrom(address(random.IntN(256)), 24+random.IntN(9)).String())
		}
		return list
	}
	for range 100 {
		asked, open := egress{AllowOut: ranges(), DenyOut: ranges()}, random.IntN(2) == 0
		network, err := asked.translate("team", nil, open)
		if err != nil {
			t.Fatal(err)
		}
		rules, err := policy.New(network)
		if err != nil {
			t.Fatal(err)
		}
		for last := range 256 {
			covers := func(text string) bool { return netip.MustParsePrefix(text).Contains(address(last)) }
			want := slices.ContainsFunc(asked.AllowOut, covers) || open && !slices.ContainsFunc(asked.DenyOut, covers)
			if got := rules.Connect(policy.Destination{Addr: address(last), Port: 5432}).Allow; got != want {
				t.Fatalf("with %+v and open %v, %s is allowed: %v", asked, open, address(last), got)
			}
		}
	}
}

func TestHolesCannotMultiplyWithoutEnd(t *testing.T) {
	asked := egress{DenyOut: slices.Repeat([]string{"2001:db8::/32"}, 20)}
	for i := range maxEntries {
		asked.AllowOut = append(asked.AllowOut, fmt.Sprintf("2001:db8:%x::1", i))
	}
	network, err := asked.translate("team", nil, true)
	if err == nil || !strings.Contains(err.Error(), "ranges") || len(network.Deny) > 2*policy.MaxRules {
		t.Errorf("%d rules were made, and the error is %v", len(network.Deny), err)
	}
}
