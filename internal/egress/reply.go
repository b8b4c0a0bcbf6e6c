//go:build linux

package egress

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/termsafe"
)

const (
	// verdictHeader tells the gateway's own replies from a server's.
	verdictHeader = "Paddock-Verdict"
	// requestWait is how long a refused guest has to show that it speaks HTTP.
	requestWait = 500 * time.Millisecond
	// maxDiscardBytes of a refused request are read, so that its sender gets to read the reply.
	maxDiscardBytes = 64 << 20
)

// otherPorts are those above the reserved ones that are known not to carry plain HTTP.
var otherPorts = []uint16{1433, 1521, 1883, 2049, 2222, 3306, 3389, 4222, 5432, 5671, 5672, 6379, 6443, 6543, 8443, 8883, 9042, 9092, 9418, 11211, 27017}

func mayBeHTTP(port uint16) bool {
	return port == 80 || port >= 1024 && !slices.Contains(otherPorts, port)
}

// turnAway refuses a connection. One that may be plain HTTP is accepted first, to be told why.
func (f *flow) turnAway(attempt *link.Attempt, why error) {
	_, blocked := errors.AsType[*refusal](why)
	if !mayBeHTTP(f.to.Port) || !blocked && f.to.Port != 80 || f.accept(attempt) != nil {
		return
	}
	patience := requestWait
	if f.to.Port == 80 {
		patience = fullWait
	}
	if s, err := f.sniff(patience); err != nil || s.protocol != plainHTTP {
		return
	}
	_ = f.guest.SetDeadline(time.Now().Add(fullWait))
	request, err := http.ReadRequest(bufio.NewReader(io.LimitReader(f.guest, maxHeaderBytes)))
	if err != nil {
		return
	}
	reply := &http.Response{ProtoMajor: 1, ProtoMinor: 1, Request: request, Header: http.Header{}, Close: true}
	var text string
	reply.StatusCode, text = f.explain(reply.Header, f.to, "", why)
	reply.Body, reply.ContentLength = io.NopCloser(strings.NewReader(text)), int64(len(text))
	if reply.Write(f.guest) == nil {
		f.guest.closeGently(f.ctx)
	}
}

// explain words a refusal or a failure for whoever reads the reply, which is often a model.
// Request is the method and path, if the verdict was on those.
func (g *Gateway) explain(header http.Header, to policy.Destination, request string, why error) (status int, text string) {
	header.Set("Content-Type", "text/plain; charset=utf-8")
	header.Set("Cache-Control", "no-store")
	refused, ok := errors.AsType[*refusal](why)
	if !ok {
		header.Set(verdictHeader, "error")
		return http.StatusBadGateway, termsafe.Line(fmt.Sprintf("The Paddock sandbox allows %s, but could not reach it: %v.", to, why)) + "\n"
	}
	header.Set(verdictHeader, string(api.NetDeny))
	what := refused.to.String()
	if request != "" {
		what = request + " on " + what
	}
	text = fmt.Sprintf("Blocked by the Paddock sandbox: %s: %s", what, refused.verdict.Reason)
	if refused.verdict.Rule != "" {
		text += " (" + refused.verdict.Rule + ")"
	}
	text = termsafe.Line(text) + ".\nThe request was not sent. Trying again will not help, and nothing inside the sandbox can change this.\n"
	method, path, _ := strings.Cut(request, " ")
	if rule := strings.ReplaceAll(policy.Fix(refused.to, method, path), "'", "%27"); rule != "" && policy.Unlisted(refused.verdict.Reason) {
		text += termsafe.Line(fmt.Sprintf("If it is needed, ask the user to run: paddock net allow %s '%s'", g.sandbox, rule)) + "\n"
	}
	return http.StatusForbidden, text
}
