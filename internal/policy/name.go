package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

const (
	maxNameBytes  = 253
	maxLabelBytes = 63
)

// lookUpForm maps a name as browsers do, but lets underscores through.
var lookUpForm = idna.New(idna.MapForLookup(), idna.StrictDomainName(false), idna.CheckHyphens(false), idna.BidiRule())

// Destination is where a guest wants to connect: a name or else an address, and a port.
type Destination struct {
	Name string // in its standard form
	Addr netip.Addr
	Port uint16
}

// To reads a host as a guest spelled it. One that is neither a name nor an
// address gives a destination that every policy refuses.
func To(host string, port uint16) Destination {
	name, addr, _ := ParseHost(host)
	return Destination{Name: name, Addr: addr, Port: port}
}

// Host is the name, or else the address.
func (d Destination) Host() string {
	if d.Name != "" || !d.Addr.IsValid() {
		return d.Name
	}
	return d.Addr.String()
}

func (d Destination) String() string {
	if d.Name == "" && d.Addr.Is6() {
		return fmt.Sprintf("[%s]:%d", d.Addr, d.Port)
	}
	return fmt.Sprintf("%s:%d", d.Host(), d.Port)
}

// ParseHost returns either a name in its standard form (lower-case ASCII with
// no final dot) or an address. Whatever some resolver would take for an
// address, such as 0x7f.1, is never a name.
func ParseHost(host string) (name string, addr netip.Addr, err error) {
	if len(host) > 4*maxNameBytes {
		return "", addr, errors.New("the name is too long")
	}
	if strings.Contains(host, ":") {
		if inner, ok := strings.CutPrefix(host, "["); ok && strings.HasSuffix(inner, "]") {
			host = inner[:len(inner)-1]
		}
		if addr, err = netip.ParseAddr(host); err != nil {
			return "", addr, errors.New("that is not an IPv6 address")
		}
		return "", plain(addr), nil
	}
	if strings.ContainsFunc(host, func(r rune) bool { return r > '~' }) {
		if host, err = lookUpForm.ToASCII(host); err != nil {
			return "", addr, errors.New("that is not a valid international name")
		}
	}
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	if err := checkLabels(host); err != nil {
		return "", addr, err
	}
	if !isNumber(host[strings.LastIndexByte(host, '.')+1:]) {
		return host, addr, nil
	}
	addr, err = parseLooseIPv4(host)
	return "", addr, err
}

func checkLabels(name string) error {
	if name == "" {
		return errors.New("the host is missing")
	}
	if len(name) > maxNameBytes {
		return fmt.Errorf("a name has at most %d characters", maxNameBytes)
	}
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > maxLabelBytes {
			return fmt.Errorf("each part of a name has 1 to %d characters", maxLabelBytes)
		}
		for _, c := range label {
			if (c < 'a' || c > 'z') && (c < '0' || c > '9') && c != '-' && c != '_' {
				return fmt.Errorf("a name cannot hold %q", c)
			}
		}
	}
	return nil
}

func isNumber(label string) bool {
	if digits, ok := strings.CutPrefix(label, "0x"); ok {
		return strings.Trim(digits, "0123456789abcdef") == ""
	}
	return strings.Trim(label, "0123456789") == ""
}

// parseLooseIPv4 reads what inet_aton does: one to four numbers in any of C's
// bases, of which the last fills the remaining bytes.
func parseLooseIPv4(host string) (netip.Addr, error) {
	parts := strings.Split(host, ".")
	var value uint64
	for i, part := range parts {
		bits := 8
		if i == len(parts)-1 {
			bits = 32 - 8*i
		}
		number, err := strconv.ParseUint(part, 0, 32)
		if err != nil || len(parts) > 4 || !isNumber(part) || number>>bits != 0 {
			return netip.Addr{}, errors.New("that is not an IPv4 address, and a name cannot end in a number")
		}
		value = value<<bits | number
	}
	return netip.AddrFrom4([4]byte{byte(value >> 24), byte(value >> 16), byte(value >> 8), byte(value)}), nil
}
