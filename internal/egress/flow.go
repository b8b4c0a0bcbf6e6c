//go:build linux

package egress

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// passage is how a flow's bytes cross the gateway.
type passage int

const (
	unsettled passage = iota
	asRequests
	asBytes
	asCiphertext
)

// flow is one connection of the guest, from its first packet to its line in the log.
type flow struct {
	*Gateway
	to    policy.Destination
	began time.Time
	// ctx ends when the flow is cut, with the reason as its cause.
	ctx    context.Context
	cancel context.CancelCauseFunc
	guest  *guestConn

	// mu guards what the rules have been asked about, so that new rules can be asked again.
	mu         sync.Mutex
	allowed    bool
	addrs      []netip.Addr // resolved once, and checked
	serverName *policy.Destination
	passage    passage
	exchanges  map[*exchange]struct{}
	// early was dialled before the guest had said what it wants.
	early *serverConn
}

// refusal is a verdict that ends a flow or a request.
type refusal struct {
	to      policy.Destination
	verdict policy.Verdict
}

func (r *refusal) Error() string { return r.verdict.Reason }

func refuse(to policy.Destination, reason string) *refusal {
	return &refusal{to, policy.Verdict{Reason: reason}}
}

func newFlow(g *Gateway, to policy.Destination) *flow {
	f := &flow{Gateway: g, to: to, began: time.Now()}
	f.ctx, f.cancel = context.WithCancelCause(context.Background())
	return f
}

func (f *flow) serve(attempt *link.Attempt) {
	verdict, err := f.judge()
	if refused, ok := errors.AsType[*refusal](err); ok {
		verdict = refused.verdict
	} else if err == nil && f.dialsEarly() {
		f.early, err = f.dial(f.ctx, nil)
	}
	f.log(api.NetConnect, f.to, verdict, func(event *api.NetEvent) {
		if verdict.Allow && err != nil {
			event.Error = err.Error()
		}
	})
	if err != nil {
		f.turnAway(attempt, err)
		return
	}
	if err = f.accept(attempt); err == nil {
		err = f.carry()
	}
	f.end(verdict, err)
}

// judge returns the verdict on the destination, and the addresses to dial are then settled.
// An error that is no refusal means that the destination is allowed, but cannot be found.
func (f *flow) judge() (policy.Verdict, error) {
	rules := f.rules.Load()
	verdict := rules.Policy.Connect(f.to)
	if !verdict.Allow {
		return verdict, &refusal{f.to, verdict}
	}
	addrs, err := f.checkedAddrs(rules)
	if err != nil {
		return verdict, err
	}
	return verdict, f.settle(func() { f.allowed, f.addrs = true, addrs })
}

// dialsEarly reports whether to reach the server before accepting the guest, which then
// learns of a closed port as it would anywhere. Where the client is sure to speak
// first, the server hears nothing until the name that the client asks for has passed.
func (f *flow) dialsEarly() bool {
	return !f.onWebPort() && !f.host.Network.Proxies.any(f.to) && !f.terminates(f.rules.Load(), f.to)
}

func (f *flow) onWebPort() bool { return f.to.Port == 80 || f.to.Port == 443 }

func (f *flow) accept(attempt *link.Attempt) error {
	conn, err := attempt.Accept()
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.guest = &guestConn{Conn: conn, cut: f.ctx.Err, lastMoved: &f.lastMoved}
	context.AfterFunc(f.ctx, func() {
		if !f.guest.finished.Load() {
			conn.Reset()
		}
	})
	return nil
}

// settle notes what has been learnt of the flow, and asks the present rules about all of it.
// Rules that change later find it noted, so no change is missed.
func (f *flow) settle(note func()) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	note()
	if refused := f.objection(f.rules.Load()); refused != nil {
		return refused
	}
	return nil
}

// review cuts the flow if the present rules would not have let it come this far.
func (f *flow) review() {
	f.mu.Lock()
	refused, guest := f.objection(f.rules.Load()), f.guest
	f.mu.Unlock()
	if refused == nil {
		return
	}
	refused.verdict.Reason = "cut when the rules changed: " + refused.verdict.Reason
	if f.cancel(refused); guest != nil {
		guest.Reset()
	}
}

func (f *flow) objection(rules *Rules) *refusal {
	if !f.allowed {
		return nil
	}
	for _, d := range f.destinations() {
		verdict := rules.Policy.Connect(d)
		switch {
		case !verdict.Allow:
			return &refusal{d, verdict}
		case f.passage == asBytes && rules.Policy.Inspects(d):
			return refuse(d, "this host has rules for methods or paths, so only HTTP may reach it")
		case f.passage == asCiphertext && f.terminates(rules, d):
			return refuse(d, "connections to this host must be inspected")
		}
	}
	for _, addr := range f.addrs {
		if verdict := f.judgeAddr(rules, addr); !verdict.Allow {
			return &refusal{f.to, verdict}
		}
	}
	for x := range f.exchanges {
		if _, refused := x.judge(rules); refused != nil {
			return refused
		}
	}
	return nil
}

// destinations are all that the guest has named for the connection as a whole.
func (f *flow) destinations() []policy.Destination {
	if f.serverName != nil {
		return []policy.Destination{f.to, *f.serverName}
	}
	return []policy.Destination{f.to}
}

// checkServerName passes a TLS hello for another name only if that is allowed too.
func (f *flow) checkServerName(name string) error {
	d := policy.To(name, f.to.Port)
	switch {
	case name == "" || d == f.to:
		return nil
	case d.Host() == "":
		return refuse(f.to, "the TLS hello names a server that is not a valid host")
	}
	err := f.settle(func() { f.serverName = &d })
	if refused, ok := errors.AsType[*refusal](err); ok {
		refused.verdict.Reason += ", which the TLS hello to " + f.to.Host() + " names"
	}
	return err
}

func (f *flow) mustTerminate() bool {
	rules := f.rules.Load()
	return slices.ContainsFunc(f.destinations(), func(d policy.Destination) bool { return f.terminates(rules, d) })
}

// end closes the guest's side, with a reset unless all went well, and logs how it went.
func (f *flow) end(verdict policy.Verdict, err error) {
	f.dropEarly()
	if err == nil {
		f.guest.finish(f.ctx)
	}
	if cause := context.Cause(f.ctx); cause != nil {
		err = cause
	}
	if refused, ok := errors.AsType[*refusal](err); ok {
		f.log(api.NetConnect, refused.to, refused.verdict, nil)
	}
	f.log(api.NetClose, f.to, verdict, func(event *api.NetEvent) {
		event.DurationMS = time.Since(f.began).Milliseconds()
		if f.guest != nil {
			event.BytesSent, event.BytesReceived = f.guest.sent.Load(), f.guest.received.Load()
		}
		if err != nil && !errors.Is(err, context.Canceled) {
			event.Error = err.Error()
		}
	})
}

func (f *flow) log(kind api.NetKind, to policy.Destination, verdict policy.Verdict, add func(*api.NetEvent)) {
	event := verdict.Event(kind, to.Host(), to.Port)
	event.Protocol = "tcp"
	f.mu.Lock()
	if len(f.addrs) > 0 {
		event.Address = f.addrs[0].String()
	}
	f.mu.Unlock()
	if add != nil {
		add(&event)
	}
	f.record(event)
}

// whenStill calls act once no byte has moved for that long, unless ctx ends first.
func (f *flow) whenStill(ctx context.Context, patience time.Duration, act func()) {
	for before := int64(-1); ; {
		moved := f.guest.sent.Load() + f.guest.received.Load()
		if moved == before {
			act()
			return
		}
		before = moved
		select {
		case <-ctx.Done():
			return
		case <-time.After(patience):
		}
	}
}
