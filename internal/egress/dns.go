//go:build linux

package egress

import (
	"encoding/binary"
	"io"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

const (
	answerTTL = 60 // seconds
	dnsIdle   = 10 * time.Second
)

// Lookup implements link.World. It never asks another server, so a question carries nothing out.
//
// A name that is not allowed gets an address too. Otherwise its refusal would
// look like a typing error, the log would lack the port, and a rule added later
// would wait for the guest to forget the answer.
func (g *Gateway) Lookup(query []byte) []byte {
	var parser dnsmessage.Parser
	asked, err := parser.Start(query)
	if err != nil || asked.Response {
		return nil
	}
	reply := dnsmessage.Message{Header: dnsmessage.Header{
		ID: asked.ID, OpCode: asked.OpCode, RecursionDesired: asked.RecursionDesired,
		Response: true, Authoritative: true, RecursionAvailable: true,
	}}
	switch question, err := parser.Question(); {
	case err != nil:
		reply.RCode = dnsmessage.RCodeFormatError
		g.record(policy.Verdict{Reason: "the question is malformed"}.Event(api.NetLookup, "", 0))
	case asked.OpCode != 0:
		reply.RCode = dnsmessage.RCodeNotImplemented
		g.record(policy.Verdict{Reason: "only questions are answered"}.Event(api.NetLookup, question.Name.String(), 0))
	default:
		reply.Questions = []dnsmessage.Question{question}
		reply.Answers, reply.RCode = g.answer(question)
	}
	packed, _ := reply.Pack() // nil if the question cannot be repeated
	return packed
}

func (g *Gateway) answer(question dnsmessage.Question) ([]dnsmessage.Resource, dnsmessage.RCode) {
	spelled := strings.TrimSuffix(question.Name.String(), ".")
	name, _, _ := policy.ParseHost(spelled)
	wantsAddr := question.Type == dnsmessage.TypeA && question.Class == dnsmessage.ClassINET
	if name == "localhost" || strings.HasSuffix(name, ".localhost") {
		return addressRecord(question, wantsAddr, func() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) })
	}
	verdict := g.rules.Load().Policy.Lookup(spelled)
	exists := name != "" && !strings.HasSuffix(name, ".in-addr.arpa") && !strings.HasSuffix(name, ".ip6.arpa")
	if !exists {
		verdict = policy.Verdict{Reason: "a sandbox's DNS knows only the names of hosts"}
	}
	if name != "" {
		spelled = name
	}
	event := verdict.Event(api.NetLookup, spelled, 0)
	event.Protocol = strings.TrimPrefix(question.Type.String(), "Type")
	g.record(event)
	if !exists {
		return nil, dnsmessage.RCodeNameError
	}
	return addressRecord(question, wantsAddr, func() netip.Addr { return g.names.addr(name) })
}

// addressRecord gives a name its IPv4 address, and no record of any other type.
func addressRecord(question dnsmessage.Question, wanted bool, addr func() netip.Addr) ([]dnsmessage.Resource, dnsmessage.RCode) {
	if !wanted {
		return nil, dnsmessage.RCodeSuccess
	}
	return []dnsmessage.Resource{{
		Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class, TTL: answerTTL},
		Body:   &dnsmessage.AResource{A: addr().As4()},
	}}, dnsmessage.RCodeSuccess
}

// serveDNS answers questions over TCP.
func (g *Gateway) serveDNS(attempt *link.Attempt) {
	conn, err := attempt.Accept()
	if err != nil {
		return
	}
	defer conn.Close()
	for {
		_ = conn.SetDeadline(time.Now().Add(dnsIdle))
		var size uint16
		if binary.Read(conn, binary.BigEndian, &size) != nil {
			return
		}
		query := make([]byte, size)
		if _, err := io.ReadFull(conn, query); err != nil {
			return
		}
		reply := g.Lookup(query)
		if reply == nil {
			return
		}
		if _, err := conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...)); err != nil {
			return
		}
	}
}
