//go:build linux

package lab

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
)

// dnsAddr is also where a resolver looks when it has no configuration.
const dnsAddr = "127.0.0.1"

// Question is one that the lab's DNS was asked.
type Question struct {
	Name string // in lower case, with no final dot
	Type string // such as "A" or "TXT"
}

// Questions returns all that the lab's DNS has been asked.
func (l *Lab) Questions() []Question {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.questions)
}

// Asked reports whether any question's name has contained part.
func (l *Lab) Asked(part string) bool {
	return slices.ContainsFunc(l.Questions(), func(q Question) bool { return strings.Contains(q.Name, part) })
}

// Point sets the addresses of a name. With none, the name no longer exists.
func (l *Lab) Point(name string, addrs ...netip.Addr) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.names[name] = addrs
}

// Addr returns a name's first address, and gives it a public one of its own if
// it has none. An address stands for itself.
func (l *Lab) Addr(host string) netip.Addr {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.names[host]) == 0 {
		l.lastAddr = l.lastAddr.Next()
		l.names[host] = []netip.Addr{l.lastAddr}
	}
	return l.names[host][0]
}

func (l *Lab) serveDNS() {
	server := &dns.Server{PacketConn: l.ListenUDP(dnsAddr, 53), Handler: dns.HandlerFunc(l.answer)}
	go func() { _ = server.ActivateAndServe() }() // until its socket closes
}

func (l *Lab) answer(w dns.ResponseWriter, query *dns.Msg) {
	q := query.Question[0]
	name := strings.ToLower(strings.TrimSuffix(q.Name, "."))
	l.mu.Lock()
	l.questions = append(l.questions, Question{Name: name, Type: dns.Type(q.Qtype).String()})
	addrs := l.names[name]
	l.mu.Unlock()

	reply := new(dns.Msg).SetReply(query)
	reply.Authoritative, reply.RecursionAvailable = true, true
	if len(addrs) == 0 {
		reply.Rcode = dns.RcodeNameError
	}
	header := dns.RR_Header{Name: q.Name, Rrtype: q.Qtype, Class: dns.ClassINET}
	for _, addr := range addrs {
		switch {
		case q.Qtype == dns.TypeA && addr.Is4():
			reply.Answer = append(reply.Answer, &dns.A{Hdr: header, A: addr.AsSlice()})
		case q.Qtype == dns.TypeAAAA && addr.Is6():
			reply.Answer = append(reply.Answer, &dns.AAAA{Hdr: header, AAAA: addr.AsSlice()})
		}
	}
	_ = w.WriteMsg(reply)
}
