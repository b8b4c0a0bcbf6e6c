package policy

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// PrivateSetting is the variable in which an operator lists private addresses that rules may reach.
const PrivateSetting = "PADDOCK_ALLOW_PRIVATE"

// Reach is what the daemon's machine adds to a verdict on an address.
type Reach struct {
	// Private is the operator's list of addresses that rules may reach though they are not public.
	Private []netip.Prefix
	// Own reports whether an address is one of the host's. It may be nil.
	Own func(netip.Addr) bool
}

// metadata holds the addresses at which clouds hand out their machines' credentials.
var metadata = prefixes(
	"169.254.169.254/32", "fd00:ec2::254/128", // AWS, and most others
	"169.254.170.2/32", "169.254.170.23/32", "fd00:ec2::23/128", // ECS and EKS
	"169.254.169.252/32", "fd20:ce::254/128", // Google
	"168.63.129.16/32",                         // Azure, and it looks public
	"100.100.100.200/32",                       // Alibaba
	"192.0.0.192/32", "fd00:c1::a9fe:a9fe/128", // Oracle
	"169.254.0.23/32",                     // Tencent
	"169.254.42.42/32", "fd00:42::42/128", // Scaleway
	"fe80::a9fe:a9fe/128", "fd00:a9fe:a9fe::1/128", // OpenStack and Linode
)

var metadataNames = []string{"metadata.google.internal", "metadata.goog", "metadata.tencentyun.com", "instance-data.ec2.internal"}

// classes names what is not the public internet. The first match counts. The
// ranges for documentation are not here: they stand in for public addresses.
var classes = []struct {
	name   string
	ranges []netip.Prefix
}{
	{"a loopback address", prefixes("127.0.0.0/8", "::1/128", "0.0.0.0/8", "::/128")},
	{"a private address", prefixes("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7", "fec0::/10")},
	{"a link-local address", prefixes("169.254.0.0/16", "fe80::/10")},
	{"a carrier-grade NAT address", prefixes("100.64.0.0/10")},
	{"a multicast address", prefixes("224.0.0.0/4", "ff00::/8")},
	{"a reserved address", prefixes(
		"198.18.0.0/15", // which holds the addresses that a sandbox's DNS makes up
		"192.0.0.0/24", "192.88.99.0/24", "240.0.0.0/4", "2001::/23", "2002::/16")},
}

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
	localNAT64 = netip.MustParsePrefix("64:ff9b:1::/48")
	sixToFour  = netip.MustParsePrefix("2002::/16")
	teredo     = netip.MustParsePrefix("2001::/32")
	// These end in an IPv4 address: the compatible and the translated form.
	oldForms = prefixes("::/96", "::ffff:0:0:0/96")
)

func prefixes(texts ...string) []netip.Prefix {
	out := make([]netip.Prefix, len(texts))
	for i, text := range texts {
		out[i] = netip.MustParsePrefix(text)
	}
	return out
}

func within(ranges []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// plain drops what makes an address differ from itself: its zone, and the mapping of IPv4 into IPv6.
func plain(addr netip.Addr) netip.Addr { return addr.WithZone("").Unmap() }

// spellings returns an address, and then each IPv4 address that a translator
// or a tunnel would deliver its packets to.
func spellings(addr netip.Addr) []netip.Addr {
	addr = plain(addr)
	all := []netip.Addr{addr}
	if !addr.Is6() || addr.IsLoopback() || addr.IsUnspecified() {
		return all
	}
	b := addr.As16()
	at := func(i, j, k, l int) netip.Addr { return netip.AddrFrom4([4]byte{b[i], b[j], b[k], b[l]}) }
	last := at(12, 13, 14, 15)
	switch {
	case nat64.Contains(addr), within(oldForms, addr):
		return append(all, last)
	case localNAT64.Contains(addr): // the site chooses among the layouts of RFC 6052
		return append(all, last, at(6, 7, 9, 10), at(7, 9, 10, 11), at(9, 10, 11, 12))
	case teredo.Contains(addr):
		return append(all, at(4, 5, 6, 7), netip.AddrFrom4([4]byte{^b[12], ^b[13], ^b[14], ^b[15]}))
	case sixToFour.Contains(addr):
		all = append(all, at(2, 3, 4, 5))
	}
	if isatap := b[8]&^2 == 0 && b[9] == 0 && b[10] == 0x5e && b[11] == 0xfe; isatap {
		all = append(all, last)
	}
	return all
}

// IsMetadata reports whether addr leads to a cloud's metadata service.
func IsMetadata(addr netip.Addr) bool {
	return slices.ContainsFunc(spellings(addr), func(a netip.Addr) bool { return within(metadata, a) })
}

// class says what kind of address this is, or "" for a public one.
func (r Reach) class(addr netip.Addr) string {
	for _, class := range classes {
		if within(class.ranges, addr) {
			return class.name
		}
	}
	switch {
	case addr.Is6() && !globalIPv6.Contains(addr) && !nat64.Contains(addr):
		return "a reserved address"
	case r.Own != nil && r.Own(addr):
		return "an address of the host itself"
	}
	return ""
}

// Check judges an address by its kind alone, whatever the rules say.
func (r Reach) Check(addr netip.Addr) Verdict {
	if !addr.IsValid() {
		return Verdict{Reason: reasonBadHost}
	}
	if IsMetadata(addr) {
		return Verdict{Reason: reasonMetadata}
	}
	for _, each := range spellings(addr) {
		if class := r.class(each); class != "" && !within(r.Private, each) {
			return Verdict{Reason: fmt.Sprintf("%s is %s, and the daemon's %s does not list it", each, class, PrivateSetting)}
		}
	}
	return Verdict{Allow: true, Reason: "the address may be reached"}
}

// ParsePrivate reads an operator's list: addresses and CIDRs, between commas or spaces.
func ParsePrivate(list string) (ranges []netip.Prefix, err error) {
	for _, item := range strings.Fields(strings.ReplaceAll(list, ",", " ")) {
		prefix, err := netip.ParsePrefix(item)
		if addr, notAddr := netip.ParseAddr(item); notAddr == nil {
			prefix, err = addr.Prefix(addr.BitLen())
		}
		if err != nil {
			return nil, fmt.Errorf("%q is not an address, nor a CIDR such as 10.1.0.0/16", item)
		}
		ranges = append(ranges, plainPrefix(prefix))
	}
	return ranges, nil
}

func plainPrefix(prefix netip.Prefix) netip.Prefix {
	if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix.Masked()
}
