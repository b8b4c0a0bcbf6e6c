//go:build linux

package e2b

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	defaultTimeout    = 5 * time.Minute
	maxTimeoutSeconds = 365 * 24 * 60 * 60
	maxForks          = 20
)

func termOf(seconds *int64, absent time.Duration) (time.Duration, error) {
	if seconds == nil {
		return absent, nil
	}
	if *seconds < 0 || *seconds > maxTimeoutSeconds {
		return 0, api.Errorf(api.Invalid, "a timeout of %d s is out of range: it may be up to a year", *seconds)
	}
	return time.Duration(*seconds) * time.Second, nil
}

func (s *Server) connect(w http.ResponseWriter, r *http.Request, o owned) error {
	var request struct {
		Timeout *int64 `json:"timeout"`
		Memory  *bool  `json:"memory"`
	}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	term, err := termOf(request.Timeout, defaultTimeout)
	if err != nil {
		return err
	}
	status := http.StatusOK
	err = patiently(r.Context(), func(ctx context.Context) error {
		resumed, err := s.Sandboxes.Resume(ctx, o.ID, term, isFalse(request.Memory))
		if resumed {
			status = http.StatusCreated
		}
		return busy(err)
	})
	if err != nil {
		return err
	}
	return httpjson.Write(w, status, s.connectionTo(o))
}

func (s *Server) setTimeout(w http.ResponseWriter, r *http.Request, o owned) error {
	var request struct {
		Timeout *int64 `json:"timeout"`
	}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	if request.Timeout == nil {
		return api.Errorf(api.Invalid, "the request has no timeout")
	}
	term, err := termOf(request.Timeout, 0)
	if err != nil {
		return err
	}
	return noContent(w, s.Sandboxes.SetDeadline(r.Context(), o.ID, term))
}

// refresh only extends the life of a running sandbox.
func (s *Server) refresh(w http.ResponseWriter, r *http.Request, o owned) error {
	var request struct {
		Duration *int64 `json:"duration"`
	}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	term, err := termOf(request.Duration, firstGeneration.timeout)
	if err != nil {
		return err
	}
	return noContent(w, s.Sandboxes.SetDeadline(r.Context(), o.ID, max(term, time.Until(o.Tenancy.Lease.Until))))
}

func (s *Server) pause(w http.ResponseWriter, r *http.Request, o owned) error {
	var request struct {
		Memory *bool `json:"memory"`
	}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	changed, err := s.Sandboxes.Suspend(r.Context(), o.ID, !isFalse(request.Memory))
	if err == nil && !changed {
		err = api.Errorf(api.Conflict, "sandbox %s is already paused", o.ID)
	}
	return noContent(w, err)
}

type forkResult struct {
	Sandbox *connection `json:"sandbox,omitempty"`
	Error   *errorBody  `json:"error,omitempty"`
}

func (s *Server) fork(w http.ResponseWriter, r *http.Request, o owned) error {
	var request struct {
		Count   *int   `json:"count"`
		Timeout *int64 `json:"timeout"`
	}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	count := *cmp.Or(request.Count, new(1))
	if count < 1 || count > maxForks {
		return api.Errorf(api.Invalid, "count must be from 1 to %d", maxForks)
	}
	term, err := termOf(request.Timeout, defaultTimeout)
	if err != nil {
		return err
	}
	var forks []api.Sandbox
	err = patiently(r.Context(), func(ctx context.Context) (err error) {
		forks, err = s.makeForks(ctx, o, count, term)
		return err
	})
	if err != nil {
		return err
	}
	results := make([]forkResult, len(forks))
	for i, made := range forks {
		audit.Subject(r.Context(), made.ID)
		if fork, err := s.find(o.Team, made.ID); err == nil {
			results[i].Sandbox = new(s.connectionTo(fork))
		} else {
			results[i].Error = new(describeError(err))
		}
	}
	return httpjson.Write(w, http.StatusCreated, results)
}

func (s *Server) makeForks(ctx context.Context, o owned, count int, term time.Duration) ([]api.Sandbox, error) {
	release, err := s.reserveSandboxes(ctx, count, o.Limits)
	if err != nil {
		return nil, err
	}
	defer release()
	tenancy, kept := o.Tenancy, o.state
	tenancy.Lease = &sandbox.Lease{TermMS: term.Milliseconds(), OnEnd: tenancy.Lease.OnEnd, AutoResume: tenancy.Lease.AutoResume}
	kept.CreateKey, kept.CreateBody, kept.Foreign = "", "", nil
	forks, err := s.Sandboxes.Fork(withTokens(ctx, tenancy, kept, kept.TrafficToken != ""), o.ID, api.ForkRequest{Count: count})
	return forks, busy(err)
}
