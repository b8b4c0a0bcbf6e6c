//go:build linux

package replica

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/cluster"
	"github.com/paddock-sandbox/paddock/internal/e2b/envd"
	"github.com/paddock-sandbox/paddock/internal/edge"
)

const (
	// routePatience is how long a call may look for a node that takes it. An SDK tries four times within its minute.
	routePatience = 10 * time.Second
	// heldBodyBytes is the most of a body that is kept, to be sent to a second node.
	heldBodyBytes = 64 << 10
)

// trip is one call on its way to a node.
type trip struct {
	*Replica
	purpose string
	// sandbox is the one whose owner is wanted. Without it, choose gives the node.
	sandbox string
	choose  func(*cluster.View) *api.Member
	// volumesOf, if set, is the team whose volumes the call needs. They choose the node.
	volumesOf string
	// team, if set, must be the sandbox's for anything to be said about it.
	team string
	// body is the request's, once that is held.
	body []byte
	held bool
}

var errNoNode = api.Errorf(api.Unavailable, "no node of the cluster is ready").WithHint("Try again.")

// forward answers with the node's reply, or has fail word a failure in the caller's protocol.
func (t *trip) forward(w http.ResponseWriter, r *http.Request, fail func(error)) {
	if !t.held && r.ContentLength >= 0 && r.ContentLength <= heldBodyBytes {
		if err := t.hold(r, heldBodyBytes); err != nil {
			fail(err)
			return
		}
	}
	// The node sets these, or for a guest's own server leaves them out.
	for _, name := range []string{"Content-Security-Policy", "X-Content-Type-Options", "Content-Type"} {
		w.Header()[name] = nil
	}
	if !t.held {
		_ = http.NewResponseController(w).EnableFullDuplex() // a server may answer while it still reads
	}
	proxy := &httputil.ReverseProxy{
		Rewrite: t.rewrite, Transport: t, ErrorLog: log.New(io.Discard, "", 0),
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			if _, explained := errors.AsType[*api.Error](err); !explained {
				slog.Debug("a call to a node failed", "sandbox", t.sandbox, "error", err)
				err = api.Errorf(api.Unavailable, "the node did not answer, and the call may or may not have been made")
			}
			fail(err)
		},
	}
	if t.purpose == cluster.PurposeInside {
		proxy.FlushInterval = -1 // a guest's server may send a reply of known length in steps
	}
	proxy.ServeHTTP(w, r)
}

func (t *trip) hold(r *http.Request, limit int64) (err error) {
	if t.body, err = io.ReadAll(http.MaxBytesReader(nil, r.Body, limit)); err != nil {
		return api.Errorf(api.Invalid, "bad request body: %.300s", err.Error())
	}
	t.held = true
	return nil
}

// peek holds the body, and reads from it what says where the call is to go.
func (t *trip) peek(r *http.Request, limit int64, into any) error {
	err := t.hold(r, limit)
	_ = json.Unmarshal(t.body, into) // the node says what is wrong with it
	return err
}

func (t *trip) rewrite(pr *httputil.ProxyRequest) {
	header := pr.Out.Header
	for name := range header {
		if strings.HasPrefix(name, cluster.HeaderPrefix) {
			delete(header, name)
		}
	}
	header.Del("Expect") // this hop has dealt with it
	header.Set(cluster.HeaderPurpose, t.purpose)
	header.Set(cluster.HeaderSandbox, t.sandbox)
	header.Set(cluster.HeaderVolumes, t.volumesOf)
	header.Set(cluster.HeaderRemote, pr.In.RemoteAddr)
	if who := audit.Caller(pr.In.Context()); who.Key != "" {
		header.Set(cluster.HeaderOperator, who.Key)
		header.Set(cluster.HeaderRemote, who.Remote)
	}
	if pr.In.TLS != nil {
		header.Set(cluster.HeaderScheme, "https")
	}
	pr.Out.URL.RawQuery = pr.In.URL.RawQuery
}

// RoundTrip makes the call, and keeps a process's stream going when its sandbox moves.
func (t *trip) RoundTrip(request *http.Request) (*http.Response, error) {
	reply, err := t.deliver(request)
	if err == nil && reply.StatusCode == http.StatusOK && edge.TargetOf(request.Context()).Port == edge.EnvdPort && envd.Resumable(request) {
		whole := *reply
		whole.Body, whole.Trailer = &followedStream{trip: t, request: request, part: reply}, nil
		return &whole, nil
	}
	return reply, err
}

// deliver tries nodes until one takes the call. It repeats only what no node has acted on.
func (t *trip) deliver(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	for tries, spent := 0, time.Duration(0); ; tries++ {
		node, err := t.node(ctx)
		if err != nil {
			return nil, err
		}
		reply, why, err := t.try(node, request)
		if why == nil {
			return reply, err
		}
		t.owners.forget(t.sandbox)
		if errors.Is(why, context.DeadlineExceeded) {
			spent += dialTimeout
		}
		// Time spent waiting at a node does not count: that is a move, and may be long.
		rest := min(time.Duration(tries)*20*time.Millisecond, 250*time.Millisecond)
		if spent += rest; spent > routePatience || !cluster.Sleep(ctx, rest) {
			if errors.Is(why, errUnreached) {
				slog.Warn("a node cannot be reached", "node", node.Name, "error", why)
				why = api.Errorf(api.Unavailable, "node %s is not answering", node.Name).WithHint("Try again.")
			}
			return nil, why
		}
	}
}

func (t *trip) node(ctx context.Context) (*api.Member, error) {
	if t.sandbox != "" {
		return t.ownerOf(ctx, t.sandbox, t.team)
	}
	if t.volumesOf != "" {
		return t.homeOfVolumes(ctx, t.volumesOf)
	}
	return t.choose(t.view.Load()), nil
}

// try gives the reason if nothing was done, and another try is safe.
func (t *trip) try(node *api.Member, request *http.Request) (_ *http.Response, why, _ error) {
	if node == nil {
		return nil, errNoNode, nil
	}
	if t.held {
		request = request.WithContext(request.Context())
		request.Body, request.ContentLength, request.TransferEncoding = nil, int64(len(t.body)), nil
		if len(t.body) > 0 {
			request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(t.body)), nil }
			request.Body, _ = request.GetBody()
		}
	} else if t.sandbox+t.volumesOf != "" { // a body that streams can be sent only once, so ask first
		question := ownsQuestion(t.sandbox)
		question.Header.Set(cluster.HeaderVolumes, t.volumesOf)
		if _, why := t.askNode(request.Context(), node, question); why != nil {
			return nil, why, nil
		}
	}
	reply, err := t.send(node, request)
	if errors.Is(err, errUnreached) {
		why = err
	} else if err == nil {
		why = declined(reply)
	}
	if why != nil && !t.held {
		return nil, nil, api.Errorf(api.Unavailable, "the node went away as the call began").WithHint("Try again.")
	}
	if why == nil && err == nil && t.sandbox != "" {
		t.owners.note(t.sandbox, node.ID)
	}
	return reply, why, err
}

// declined closes a reply that sends the call elsewhere, and returns why.
func declined(reply *http.Response) error {
	reason := reply.Header.Get(cluster.HeaderElsewhere)
	if reason == "" {
		return nil
	}
	reply.Body.Close()
	return api.Errorf(api.Unavailable, "%s", cmp.Or(strings.TrimPrefix(reason, "-"), "the sandbox is between nodes")).WithHint("Try again.")
}

// followedStream is a process's stream, put together from what each of its nodes has sent.
type followedStream struct {
	trip    *trip
	request *http.Request
	part    *http.Response
}

func (s *followedStream) Read(into []byte) (int, error) {
	n, err := s.part.Body.Read(into)
	point := s.part.Trailer.Get(envd.ResumeHeader)
	if err != io.EOF || point == "" { //nolint:errorlint // a reader's end is never wrapped
		return n, err
	}
	if n > 0 {
		return n, nil
	}
	next := s.request.Clone(s.request.Context())
	next.URL.Path, s.trip.body, s.trip.held = envd.ResumePath, []byte(envd.ResumeBody), true
	next.Header.Set(envd.ResumeHeader, point)
	part, err := s.trip.deliver(next)
	if err != nil {
		return 0, err
	}
	s.part.Body.Close()
	if s.part = part; part.StatusCode != http.StatusOK {
		return 0, io.ErrUnexpectedEOF
	}
	return 0, nil
}

func (s *followedStream) Close() error { return s.part.Body.Close() }
