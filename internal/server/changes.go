//go:build linux

package server

import (
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/content"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
	"github.com/paddock-sandbox/paddock/internal/patch"
	"github.com/paddock-sandbox/paddock/internal/workspace"
)

func (s *Server) changeRoutes() map[string]handler {
	return map[string]handler{
		"GET /v1/sandboxes/{ref}/changes":                   s.withCopy(listChanges),
		"POST /v1/sandboxes/{ref}/reviews":                  s.withCopy(openReview),
		"GET /v1/sandboxes/{ref}/reviews/{review}/patch":    s.withReview(sendPatch),
		"POST /v1/sandboxes/{ref}/reviews/{review}/content": s.withReview(sendContent),
		"POST /v1/sandboxes/{ref}/reviews/{review}/accept":  s.withCopy(acceptReview),
		"DELETE /v1/sandboxes/{ref}/reviews/{review}":       s.withCopy(closeReview),
		"POST /v1/sandboxes/{ref}/sync":                     s.withCopy(s.syncCopy),
	}
}

// withCopy holds the sandbox's workspace during a call, but not while its reply is sent.
func (s *Server) withCopy(call func(http.ResponseWriter, *http.Request, workspace.Copy) (reply any, err error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		reply, err := func() (any, error) {
			files, release, err := s.sandboxes.Workspace(r.Context(), r.PathValue("ref"))
			if err != nil {
				return nil, err
			}
			defer release()
			return call(w, r, files)
		}()
		switch {
		case errors.Is(err, fs.ErrPermission) && api.AsError(err).Hint == "":
			return api.Errorf(api.Conflict, "%w", err).
				WithHint("While a sandbox on the host's kernel runs, its files have their real owners and modes. Stop it, and try again.")
		case err != nil:
			return err
		case reply == nil:
			w.WriteHeader(http.StatusNoContent)
			return nil
		default:
			return httpjson.Write(w, http.StatusOK, reply)
		}
	}
}

// withReview does not hold the workspace, since a reader may take as long as it likes.
func (s *Server) withReview(send func(http.ResponseWriter, *http.Request, *workspace.Review) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		files, release, err := s.sandboxes.Workspace(r.Context(), r.PathValue("ref"))
		if err != nil {
			return err
		}
		review, err := files.OpenReview(r.PathValue("review"))
		release()
		if err != nil {
			return err
		}
		defer review.Close()
		return send(w, r, review)
	}
}

func listChanges(_ http.ResponseWriter, r *http.Request, files workspace.Copy) (any, error) {
	return files.Unapplied(r.Context())
}

func openReview(w http.ResponseWriter, r *http.Request, files workspace.Copy) (any, error) {
	var request api.ReviewRequest
	if err := readJSON(w, r, &request); err != nil {
		return nil, err
	}
	review, err := files.NewReview(r.Context(), request.Paths)
	if err != nil {
		return nil, err
	}
	review.Close()
	return review.Review, nil
}

func acceptReview(w http.ResponseWriter, r *http.Request, files workspace.Copy) (any, error) {
	var request api.AcceptRequest
	if err := readJSON(w, r, &request); err != nil {
		return nil, err
	}
	review, err := files.OpenReview(r.PathValue("review"))
	if err != nil {
		return nil, err
	}
	defer review.Close()
	return nil, review.Accept(r.Context(), request.Except)
}

func closeReview(_ http.ResponseWriter, r *http.Request, files workspace.Copy) (any, error) {
	return nil, files.DiscardReview(r.PathValue("review"))
}

func sendPatch(w http.ResponseWriter, r *http.Request, review *workspace.Review) error {
	options := patch.Options{OmitBinary: r.URL.Query().Get("omit_binary") == "true"}
	w.Header().Set("Content-Type", "text/x-diff")
	abortOn(r, patch.Write(r.Context(), w, review.Files, review, options))
	return nil
}

func sendContent(w http.ResponseWriter, r *http.Request, review *workspace.Review) error {
	var request api.ContentRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	versions, err := review.Versions(request.SHA256)
	if err != nil {
		return err
	}
	stream, err := content.FetchFrom(review)(r.Context(), versions)
	if err != nil {
		return err
	}
	defer stream.Close()
	w.Header().Set("Content-Type", "application/octet-stream")
	_, err = io.Copy(w, stream)
	abortOn(r, err)
	return nil
}

// abortOn breaks the connection, so that part of a stream cannot pass for all of it.
func abortOn(r *http.Request, err error) {
	if err == nil {
		return
	}
	if r.Context().Err() == nil {
		slog.Warn("a reply was cut short", "route", r.Pattern, "error", err)
	}
	panic(http.ErrAbortHandler)
}

func (s *Server) syncCopy(w http.ResponseWriter, r *http.Request, files workspace.Copy) (any, error) {
	var request api.SyncRequest
	if err := readJSON(w, r, &request); err != nil {
		return nil, err
	}
	hostDir, giveBack, err := s.bases.Borrow(request.Base, files)
	if err != nil {
		return nil, err
	}
	defer giveBack()
	release := func() {}
	defer func() { release() }()
	return files.Sync(r.Context(), hostDir, request.Conflicts, func() (workspace.Writer, error) {
		agent, done, err := s.sandboxes.Agent(r.Context(), files.SandboxID)
		if err == nil {
			release = done
		}
		return workspace.AgentWriter{Agent: agent}, err
	})
}
