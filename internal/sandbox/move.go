//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"regexp"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// A move is a two-phase commit that a client carries between two daemons. The source holds the
// sandbox still, and the target stores a copy that is Moving. One write at the source then decides:
// it becomes Moving there too, and is the target's. Until that write, any failure leaves it with the source.

// departurePatience is how long a sandbox is held for a client that has gone silent.
const departurePatience = 5 * time.Minute

var validTicket = regexp.MustCompile(`^[A-Za-z0-9]{12,64}$`)

// move is why a sandbox is Moving.
type move struct {
	Ticket string `json:"ticket"`
	// State and Reason are what it returns to, if it is kept.
	State  api.State `json:"state"`
	Reason string    `json:"reason,omitempty"`
}

func (r *record) beginMoving(ticket, why string) {
	r.Move = &move{Ticket: ticket, State: r.State, Reason: r.Reason}
	r.State, r.Reason, r.Group = api.Moving, why, nil // on one machine, the other copy's cgroup has the same name
}

func (b *box) inTransit() error {
	return api.Errorf(api.InTransit, "sandbox %s is in the middle of a move: %s", b.ref(), b.snapshot().Reason).
		WithHint("The machine that began the move finishes it when it reaches both hosts. If the other host's copy is gone, run `paddock move %s --keep`.", b.ref())
}

func checkTicket(ticket string) error {
	if !validTicket.MatchString(ticket) {
		return api.Errorf(api.Invalid, "a ticket is 12 to 64 letters and digits")
	}
	return nil
}

// Passport describes a sandbox, so that another host can say whether it could take it.
func (m *Manager) Passport(ctx context.Context, ref string) (api.Passport, error) {
	b, unlock, err := m.lockAll(ctx, ref)
	if err != nil {
		return api.Passport{}, err
	}
	defer unlock()
	if err := cmp.Or(m.ensureLocal(ctx, b), m.readyToLeave(ctx, b)); err != nil {
		return api.Passport{}, err
	}
	return m.publicPassport(b)
}

func (m *Manager) publicPassport(b *box) (api.Passport, error) {
	p, err := m.issuePassport(b)
	if err != nil {
		return api.Passport{}, err
	}
	document, err := json.Marshal(p)
	return api.Passport{Sandbox: b.describe(), Document: document}, err
}

// departure is a sandbox that is being held still, with both of its locks. Calls on it wait.
type departure struct {
	request api.DepartureRequest
	// held ends when the move is decided or given up.
	held    context.Context
	release context.CancelFunc
	silence *time.Timer
	// use is held by whatever works under the departure's locks.
	use sync.Mutex
}

// Depart pauses a sandbox, calls ready, and holds it until the move is decided or ctx ends.
// Unless it has moved, it then goes on as before.
func (m *Manager) Depart(ctx context.Context, ref string, request api.DepartureRequest, ready func(api.Passport) error) error {
	if err := checkTicket(request.Ticket); err != nil {
		return err
	}
	b, unlock, err := m.lockAll(ctx, ref)
	if err != nil {
		return err
	}
	defer unlock()
	if err := cmp.Or(m.ensureLocal(ctx, b), m.readyToLeave(ctx, b)); err != nil {
		return err
	}
	if r := b.currentRun(); r != nil {
		if err := m.comeToRest(ctx, b, r, request.FilesOnly); err != nil {
			return err
		}
		defer m.goOnUnlessMoved(b)
	}
	described, err := m.publicPassport(b)
	if err != nil {
		return err
	}
	d := &departure{request: request}
	d.held, d.release = context.WithCancel(ctx)
	d.silence = time.AfterFunc(departurePatience, d.release)
	b.departure.Store(d)
	if err = ready(described); err == nil {
		<-d.held.Done()
	}
	d.release()
	d.use.Lock()
	defer d.use.Unlock()
	d.silence.Stop()
	b.departure.Store(nil)
	return err
}

// comeToRest saves even memory that will not travel, so that a move that fails costs nothing.
func (m *Manager) comeToRest(ctx context.Context, b *box, r *run, filesOnly bool) error {
	_, err := m.saverOf(r, b.snapshot(), "To move its files without its processes, add --files-only.")
	if err == nil {
		err = m.pause(ctx, b, "")
	}
	if err == nil || !filesOnly || ctx.Err() != nil {
		return err
	}
	return m.stop(ctx, b, "")
}

func (m *Manager) goOnUnlessMoved(b *box) {
	if b.snapshot().State == api.Moving || m.open.Err() != nil {
		return
	}
	if err := m.ensureRunning(m.open, b); err != nil {
		slog.Error("waking a sandbox that did not move", "id", b.id, "error", err)
	}
}

// underDeparture runs work if the departure with that ticket still holds the sandbox.
func (b *box) underDeparture(ticket string, work func(*departure) error) (held bool, err error) {
	d := b.departure.Load()
	if d == nil || d.request.Ticket != ticket {
		return false, nil
	}
	d.use.Lock()
	defer d.use.Unlock()
	if d.held.Err() != nil {
		return false, nil
	}
	return true, work(d)
}

// SendCargo writes the disk and memory of a sandbox that Depart holds.
// Unblock must make a stalled write fail, or the sandbox would be held for as long.
func (m *Manager) SendCargo(ctx context.Context, ref, ticket string, to io.Writer, unblock func()) error {
	b, err := m.find(ref)
	if err != nil {
		return err
	}
	held, err := b.underDeparture(ticket, func(d *departure) error {
		defer context.AfterFunc(d.held, unblock)()
		_, err := m.pack(ctx, b, b.snapshot().Memory && !d.request.FilesOnly, progressWriter{to, d.silence})
		return err
	})
	if !held {
		return api.Errorf(api.Conflict, "sandbox %s is no longer held for this move", b.ref())
	}
	return err
}

type progressWriter struct {
	io.Writer
	silence *time.Timer
}

func (w progressWriter) Write(data []byte) (int, error) {
	w.silence.Reset(departurePatience)
	return w.Writer.Write(data)
}

// Decide gives the sandbox up if that is asked and it is still held, and otherwise ends the attempt
// for good. It returns what has been decided, which may have been decided before.
func (m *Manager) Decide(ctx context.Context, id string, asked api.MoveDecision) (api.MoveDecision, error) {
	b, err := m.find(id)
	if err != nil {
		return api.MoveDecision{}, err
	}
	_, err = b.underDeparture(asked.Ticket, func(d *departure) error {
		defer d.release()
		if !asked.Moved {
			return nil
		}
		next := b.snapshot()
		next.beginMoving(asked.Ticket, fmt.Sprintf("it has been given to %.200s", d.request.To))
		return m.commit(ctx, b, next)
	})
	recorded := b.snapshot().Move
	return api.MoveDecision{Ticket: asked.Ticket, Moved: recorded != nil && recorded.Ticket == asked.Ticket}, err
}

// Admit says whether this host could restore a sandbox. It changes nothing.
func (m *Manager) Admit(ctx context.Context, request api.ArrivalRequest) (api.Admission, error) {
	_, rec, err := m.examine(ctx, request)
	digest := rec.Image.Digest
	return api.Admission{NeedsImage: digest != "" && !m.Images.Has(digest)}, err
}

func (m *Manager) examine(ctx context.Context, request api.ArrivalRequest) (p passport, rec record, err error) {
	if m.Clustered { // it would forget a sandbox that another node has on record, even after that one's copy is gone
		return p, rec, api.Errorf(api.Unsupported, "a node of a cluster takes no sandbox by a move").WithHint("To move sandboxes between nodes, drain one.")
	}
	self, err := m.host()
	if err != nil {
		return p, rec, err
	}
	if p, err = readPassport(request.Document); err != nil {
		return p, rec, err
	}
	if p.From.ID == self.ID {
		return p, rec, api.Errorf(api.Invalid, "that is the host that it is on")
	}
	p.Name = cmp.Or(request.Adopt.Name, p.Name)
	if err := m.checkVacant(p.ID, p.Name); err != nil {
		return p, rec, err
	}
	rec, err = m.naturalize(ctx, p, request.Adopt)
	rec.Archive = nil
	return p, rec, err
}

// Arrive stores a sandbox that another host is holding. It is Moving until Settle. After a failure nothing is left.
func (m *Manager) Arrive(ctx context.Context, request api.ArrivalRequest, from io.Reader) (api.Sandbox, error) {
	p, rec, err := m.examine(ctx, request)
	if err = cmp.Or(checkTicket(request.Ticket), err); err == nil {
		err = m.useImage(ctx, &rec)
	}
	if err != nil {
		return api.Sandbox{}, err
	}
	rec.beginMoving(request.Ticket, fmt.Sprintf("it is arriving from %.100s", p.From.Name))
	rec.Created = false // so the next daemon would remove it
	b, err := m.enter(ctx, p.ID, p.Name, p.CreatedAt, rec)
	if err != nil {
		return api.Sandbox{}, err
	}
	defer b.op.unlock()
	if _, err = m.unpack(ctx, b, &rec, from); err == nil {
		rec.Created = true
		err = cmp.Or(m.checkImage(rec), ctx.Err())
	}
	if err == nil {
		err = m.commit(ctx, b, rec)
	}
	if err != nil {
		return api.Sandbox{}, errors.Join(err, m.destroy(ctx, b))
	}
	m.noteWhatStayed(ctx, p)
	return b.describe(), nil
}

// Settle makes a Moving copy usable, or deletes it. It may be repeated.
func (m *Manager) Settle(ctx context.Context, ref string, request api.SettleRequest) (api.Sandbox, error) {
	b, unlock, err := m.lockAny(ctx, ref)
	if err != nil {
		return api.Sandbox{}, err
	}
	defer unlock()
	next := b.snapshot()
	ours := next.State == api.Moving && (next.Move.Ticket == request.Ticket || request.Ticket == "" && request.Keep)
	switch {
	case ours && request.Keep:
		next.State, next.Reason, next.Move = next.Move.State, next.Move.Reason, nil
		err = m.commit(ctx, b, next)
	case ours:
		err = m.destroy(ctx, b)
	case request.Keep && next.State == api.Moving:
		err = api.Errorf(api.Conflict, "sandbox %s is part of a later move", b.ref())
	}
	return b.describe(), err
}
