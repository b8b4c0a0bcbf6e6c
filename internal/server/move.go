//go:build linux

package server

import (
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

func (s *Server) moveRoutes() map[string]handler {
	return map[string]handler{
		"GET /v1/sandboxes/{ref}/move/passport":   s.readPassport,
		"POST /v1/sandboxes/{ref}/move/departure": s.depart,
		"GET /v1/sandboxes/{ref}/move/cargo":      s.sendCargo,
		"POST /v1/sandboxes/{ref}/move/decision":  s.decideMove,
		"POST /v1/sandboxes/{ref}/move/settle":    s.settleMove,
		"POST /v1/moves/admission":                s.admit,
		"POST /v1/moves/arrival":                  s.arrive,
		"GET /v1/moves/images/{digest}":           s.sendImage,
		"PUT /v1/moves/images/{digest}":           s.receiveImage,
	}
}

func (s *Server) readPassport(w http.ResponseWriter, r *http.Request) error {
	passport, err := s.sandboxes.Passport(r.Context(), r.PathValue("ref"))
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, passport)
}

// depart holds the sandbox for as long as the caller keeps the reply open.
func (s *Server) depart(w http.ResponseWriter, r *http.Request) error {
	var request api.DepartureRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	_, _ = io.Copy(io.Discard, r.Body) // only then is a caller's leaving noticed
	return s.sandboxes.Depart(r.Context(), r.PathValue("ref"), request, func(passport api.Passport) error {
		w.Header().Set("Content-Type", "application/x-ndjson")
		if err := json.NewEncoder(w).Encode(passport); err != nil {
			return err
		}
		return http.NewResponseController(w).Flush()
	})
}

func (s *Server) sendCargo(w http.ResponseWriter, r *http.Request) error {
	return streamReply(w, func(out io.Writer) error {
		return s.sandboxes.SendCargo(r.Context(), r.PathValue("ref"), r.URL.Query().Get("ticket"), out, func() {
			_ = http.NewResponseController(w).SetWriteDeadline(time.Now())
		})
	})
}

func (s *Server) decideMove(w http.ResponseWriter, r *http.Request) error {
	var asked api.MoveDecision
	if err := readJSON(w, r, &asked); err != nil {
		return err
	}
	decision, err := s.sandboxes.Decide(r.Context(), r.PathValue("ref"), asked)
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, decision)
}

func (s *Server) settleMove(w http.ResponseWriter, r *http.Request) error {
	var request api.SettleRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	sandbox, err := s.sandboxes.Settle(r.Context(), r.PathValue("ref"), request)
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, sandbox)
}

func (s *Server) admit(w http.ResponseWriter, r *http.Request) error {
	var request api.ArrivalRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	admission, err := s.sandboxes.Admit(r.Context(), request)
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, admission)
}

// arrive reads an api.ArrivalRequest, and the cargo right after it.
func (s *Server) arrive(w http.ResponseWriter, r *http.Request) error {
	var request api.ArrivalRequest
	head := json.NewDecoder(io.LimitReader(r.Body, maxRequestBytes))
	if err := head.Decode(&request); err != nil {
		return refuseRest(w, api.Errorf(api.Invalid, "bad request body: %w", err))
	}
	sandbox, err := s.sandboxes.Arrive(r.Context(), request, io.MultiReader(head.Buffered(), r.Body))
	if err != nil {
		return refuseRest(w, err)
	}
	return httpjson.Write(w, http.StatusCreated, sandbox)
}

func (s *Server) sendImage(w http.ResponseWriter, r *http.Request) error {
	img, err := s.sandboxes.Images.Get(r.PathValue("digest"))
	if err != nil {
		return err
	}
	defer img.Release()
	return streamReply(w, img.Send)
}

func (s *Server) receiveImage(w http.ResponseWriter, r *http.Request) error {
	img, err := s.sandboxes.Images.Receive(r.Context(), r.Body, r.PathValue("digest"))
	if err != nil {
		return refuseRest(w, err)
	}
	img.Release()
	w.WriteHeader(http.StatusNoContent)
	return nil
}
