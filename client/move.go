package client

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// settlePatience is how long the last steps of a move are tried again.
const settlePatience = 30 * time.Second

// MoveOptions say how a sandbox is moved. All may be left out.
type MoveOptions struct {
	api.AdoptRequest
	// Target is what messages call the new host.
	Target string
	// Begun is called before anything is changed. A caller that may be killed
	// stores the attempt, and gives it to FinishMove later.
	Begun func(MoveAttempt) error
	// Progress is written all that is sent.
	Progress io.Writer
}

// MoveAttempt names one attempt to move a sandbox.
type MoveAttempt struct {
	Sandbox string `json:"sandbox"`
	Ticket  string `json:"ticket"`
	// Running is set if the sandbox is to be resumed once it has moved.
	Running bool `json:"running,omitempty"`
}

// Move carries a sandbox, with its memory, files and rules, to the daemon of another client. Secrets'
// values stay behind. If it fails as api.InTransit, FinishMove is needed. After any other failure, the
// sandbox goes on where it was, unless it is returned too: then it has moved, and did not wake.
func (c *Client) Move(ctx context.Context, ref string, to *Client, options MoveOptions) (*api.Sandbox, error) {
	passport, err := fetch[api.Passport](ctx, c, http.MethodGet, sandboxPath(ref, "/move/passport"), nil)
	if err != nil {
		return nil, err
	}
	admission, err := fetch[api.Admission](ctx, to, http.MethodPost, "/v1/moves/admission", api.ArrivalRequest{Document: passport.Document, Adopt: options.AdoptRequest})
	if err == nil && admission.NeedsImage {
		err = c.sendImage(ctx, passport.Sandbox.ImageDigest, to, options)
	}
	attempt := MoveAttempt{Sandbox: passport.Sandbox.ID, Ticket: rand.Text()}
	attempt.Running = passport.Sandbox.State == api.Running || passport.Sandbox.State == api.Frozen
	if w := passport.Sandbox.Workspace; err == nil && w != nil {
		err = c.passOn(*w, to)
	}
	if err == nil && options.Begun != nil {
		err = options.Begun(attempt)
	}
	if err != nil {
		return nil, fmt.Errorf("sandbox %s was not moved: %w", ref, err)
	}
	asked, err := c.carry(ctx, attempt, to, options)
	moved, unsettled := c.persistInFinishing(ctx, attempt, to, asked)
	switch {
	case moved == nil && unsettled != nil && asked:
		return nil, api.Errorf(api.InTransit, "the move of sandbox %s is not finished: %s", ref, unsettled.Error())
	case moved == nil:
		return nil, fmt.Errorf("sandbox %s was not moved: %w", ref, err)
	case unsettled != nil:
		return moved, api.Errorf(api.InTransit, "sandbox %s has moved, but its old copy is not deleted yet: %s", ref, unsettled.Error())
	case !attempt.Running:
		return moved, nil
	}
	woken, err := to.Resume(context.WithoutCancel(ctx), moved.ID)
	if err != nil {
		return moved, fmt.Errorf("sandbox %s has moved, but: %w", ref, err)
	}
	return woken, nil
}

func (o MoveOptions) counted(reply *http.Response, from *Client) io.Reader {
	var body io.Reader = archiveBody{reply, func(err error) error { return from.transportError(reply.Request.Context(), err) }}
	if o.Progress != nil {
		body = io.TeeReader(body, o.Progress)
	}
	return body
}

func (c *Client) sendImage(ctx context.Context, digest string, to *Client, options MoveOptions) error {
	path := "/v1/moves/images/" + url.PathEscape(digest)
	image, err := c.stream(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer image.Body.Close()
	reply, err := to.stream(ctx, http.MethodPut, path, options.counted(image, c))
	if err != nil {
		return err
	}
	return reply.Body.Close()
}

// carry reports whether it got as far as asking the source to give the sandbox up.
func (c *Client) carry(ctx context.Context, attempt MoveAttempt, to *Client, options MoveOptions) (asked bool, err error) {
	request, _ := json.Marshal(api.DepartureRequest{Ticket: attempt.Ticket, To: options.Target, FilesOnly: options.FilesOnly}) // it always marshals
	hold, err := c.stream(ctx, http.MethodPost, sandboxPath(attempt.Sandbox, "/move/departure"), bytes.NewReader(request))
	if err != nil {
		return false, err
	}
	defer hold.Body.Close()
	var passport api.Passport
	if err := json.NewDecoder(hold.Body).Decode(&passport); err != nil {
		return false, c.transportError(ctx, err)
	}
	head, err := json.Marshal(api.ArrivalRequest{Ticket: attempt.Ticket, Document: passport.Document, Adopt: options.AdoptRequest})
	if err != nil {
		return false, err
	}
	cargo, err := c.stream(ctx, http.MethodGet, sandboxPath(attempt.Sandbox, "/move/cargo?ticket="+attempt.Ticket), nil)
	if err != nil {
		return false, err
	}
	defer cargo.Body.Close()
	arrival, err := to.stream(ctx, http.MethodPost, "/v1/moves/arrival", io.MultiReader(bytes.NewReader(head), options.counted(cargo, c)))
	if err != nil {
		return false, err
	}
	_ = arrival.Body.Close()
	decision, err := c.decide(ctx, attempt, true)
	if err == nil && !decision.Moved {
		err = api.Errorf(api.Unavailable, "its host stopped waiting for the move").WithHint("Try again.")
	}
	return true, err
}

func (c *Client) decide(ctx context.Context, attempt MoveAttempt, moved bool) (*api.MoveDecision, error) {
	return fetch[api.MoveDecision](ctx, c, http.MethodPost, sandboxPath(attempt.Sandbox, "/move/decision"), api.MoveDecision{Ticket: attempt.Ticket, Moved: moved})
}

func (c *Client) persistInFinishing(ctx context.Context, attempt MoveAttempt, to *Client, matters bool) (moved *api.Sandbox, err error) {
	for deadline := time.Now().Add(settlePatience); ; time.Sleep(time.Second / 4) {
		var now *api.Sandbox
		if now, err = c.FinishMove(context.WithoutCancel(ctx), attempt, to); now != nil {
			moved = now
		}
		if !matters || !api.IsKind(err, api.Unavailable) || time.Now().After(deadline) {
			return moved, err
		}
	}
}

// FinishMove completes an attempt if the source has given the sandbox up, and undoes
// it otherwise. It returns the sandbox if it has moved. It may be repeated.
func (c *Client) FinishMove(ctx context.Context, attempt MoveAttempt, to *Client) (*api.Sandbox, error) {
	decision, err := c.decide(ctx, attempt, false)
	if api.IsKind(err, api.NotFound) { // the source's copy is the last thing to go
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	moved, err := to.SettleMove(ctx, attempt.Sandbox, api.SettleRequest{Ticket: attempt.Ticket, Keep: decision.Moved})
	switch {
	case !decision.Moved && (err == nil || api.IsKind(err, api.NotFound)):
		return nil, nil
	case err != nil:
		return nil, err
	}
	if _, err = c.SettleMove(ctx, attempt.Sandbox, api.SettleRequest{Ticket: attempt.Ticket}); api.IsKind(err, api.NotFound) {
		err = nil
	}
	return moved, err
}

// SettleMove makes this host's copy of a sandbox that is api.Moving usable, or deletes it.
func (c *Client) SettleMove(ctx context.Context, ref string, request api.SettleRequest) (*api.Sandbox, error) {
	return c.sandboxCall(ctx, http.MethodPost, sandboxPath(ref, "/move/settle"), request)
}
