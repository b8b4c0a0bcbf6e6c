//go:build linux

package envd

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/e2b"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// A process's stream follows its sandbox to another node. The old node ends it with
// the trailer ResumeHeader in place of a last message. The replica sends that as a header
// to ResumePath on the new node, and passes on what comes as more of the same reply.
const (
	ResumeHeader = "Paddock-Cluster-Resume"
	ResumePath   = "/process.Process/Connect"
	ResumeBody   = "\x00\x00\x00\x00\x02{}"
)

// ErrMoving is the cause with which a node ends the calls to a sandbox that is leaving it.
var ErrMoving = api.Errorf(api.Unavailable, "the sandbox is moving to another node; its processes go on, so call again")

// Resumable reports whether a call's reply is a process's stream.
func Resumable(r *http.Request) bool {
	return r.URL.Path == "/process.Process/Start" || r.URL.Path == ResumePath
}

func (c *call) isMoving() bool { return errors.Is(context.Cause(c.ctx), ErrMoving) }

// resumePoint is where a stream that came from another node goes on.
func (c *call) resumePoint() (at wire.Listen, ok bool) {
	offset, id, _ := strings.Cut(c.r.Header.Get(ResumeHeader), " ")
	_, err := fmt.Sscan(offset, &at.Offset)
	at.ID = id
	return at, err == nil
}

// handOver ends the stream so that it can be taken up at a point.
func (s *outStream) handOver(at wire.Listen) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	s.keepalive.Stop()
	s.call.w.Header().Set(http.TrailerPrefix+ResumeHeader, fmt.Sprintf("%d %s", at.Offset, at.ID))
}

// Signer returns what finds the sandbox that has signed a request's URL. It gives no id if there is none here.
func Signer(manager *sandbox.Manager) func(*http.Request) (id string) {
	signers := &e2b.Signers{Manager: manager}
	return func(r *http.Request) string {
		operation := "read"
		if r.Method == http.MethodPost {
			operation = "write"
		}
		signed, err := parseSignature(r.URL.Query(), operation, time.Now())
		if err != nil {
			return ""
		}
		return signers.Find(signed.isBy)
	}
}
