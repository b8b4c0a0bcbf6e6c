//go:build linux

package server

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
	"github.com/paddock-sandbox/paddock/internal/image/imagestore"
)

const progressInterval = 100 * time.Millisecond

func (s *Server) imageRoutes() map[string]handler {
	images := s.sandboxes.Images
	return map[string]handler{
		"GET /v1/images": func(w http.ResponseWriter, _ *http.Request) error {
			all, err := images.List()
			if err != nil {
				return err
			}
			return httpjson.Write(w, http.StatusOK, all)
		},
		"GET /v1/images/{ref}": func(w http.ResponseWriter, r *http.Request) error { return s.describeImage(w, r.PathValue("ref")) },
		"GET /v1/images/{ref}/origin": func(w http.ResponseWriter, r *http.Request) error {
			return httpjson.Write(w, http.StatusOK, s.sandboxes.ImageOrigin(r.PathValue("ref")))
		},
		"DELETE /v1/images/{ref}":        removalRoute(s.sandboxes.RemoveImage),
		"POST /v1/images/pull":           s.pullImage,
		"POST /v1/images/push":           s.pushImage,
		"POST /v1/images/import":         s.importImages,
		"POST /v1/images/export":         s.exportImage,
		"POST /v1/images/tag":            s.tagImage,
		"POST /v1/sandboxes/{ref}/image": s.switchImage,
	}
}

func removalRoute(remove func(ref string) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := remove(r.PathValue("ref")); err != nil {
			return err
		}
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
}

func (s *Server) describeImage(w http.ResponseWriter, ref string) error {
	image, err := s.sandboxes.Images.Inspect(ref)
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, image)
}

func (s *Server) pullImage(w http.ResponseWriter, r *http.Request) error {
	var request api.PullRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	return s.streamImageWork(w, func(progress func(api.ImageProgress)) (*imagestore.Image, error) {
		return s.sandboxes.PullImage(r.Context(), request, progress)
	})
}

func (s *Server) pushImage(w http.ResponseWriter, r *http.Request) error {
	var request api.PushRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	registry := s.sandboxes.Registry()
	if _, err := registry.Host(request.Ref); err != nil {
		return err
	}
	return s.streamImageWork(w, func(progress func(api.ImageProgress)) (*imagestore.Image, error) {
		img, err := s.imageOf(r.Context(), request.ImageSource)
		if err != nil {
			return nil, err
		}
		return img, registry.Push(r.Context(), img, request.Ref, request.Auth, progress)
	})
}

// streamImageWork replies with a line for each api.ImageEvent, and releases the image that work returns.
func (s *Server) streamImageWork(w http.ResponseWriter, work func(progress func(api.ImageProgress)) (*imagestore.Image, error)) error {
	w.Header().Set("Content-Type", "application/x-ndjson")
	events := &imageEvents{w: w}
	img, err := work(events.progress)
	var described api.Image
	if img != nil {
		defer img.Release()
	}
	if err == nil {
		described, err = s.sandboxes.Images.Inspect(img.Digest)
	}
	if err != nil {
		events.send(api.ImageEvent{Error: api.AsError(err)})
	} else {
		events.send(api.ImageEvent{Image: &described})
	}
	return nil
}

type imageEvents struct {
	mu       sync.Mutex
	w        http.ResponseWriter // nil after the last event
	step     string
	lastSent time.Time
}

func (e *imageEvents) progress(now api.ImageProgress) { e.send(api.ImageEvent{Progress: &now}) }

func (e *imageEvents) send(event api.ImageEvent) {
	e.mu.Lock()
	defer e.mu.Unlock()
	p := event.Progress
	if e.w == nil || p != nil && p.Step == e.step && time.Since(e.lastSent) < progressInterval {
		return
	}
	// A caller that has gone ends the work through its context.
	_ = json.NewEncoder(e.w).Encode(event)
	_ = http.NewResponseController(e.w).Flush()
	if p == nil {
		e.w = nil
		return
	}
	e.step, e.lastSent = p.Step, time.Now()
}

func (s *Server) imageOf(ctx context.Context, source api.ImageSource) (*imagestore.Image, error) {
	if (source.Image == "") == (source.Sandbox == "") {
		return nil, api.Errorf(api.Invalid, "name either an image or a sandbox")
	}
	if source.Sandbox != "" {
		return s.sandboxes.DiskImage(ctx, source.Sandbox)
	}
	return s.sandboxes.Images.Get(source.Image)
}

func (s *Server) importImages(w http.ResponseWriter, r *http.Request) error {
	digests, err := s.sandboxes.Images.Import(r.Context(), r.Body, r.URL.Query().Get("name"))
	images := make([]api.Image, len(digests))
	for i := 0; err == nil && i < len(digests); i++ {
		images[i], err = s.sandboxes.Images.Inspect(digests[i])
	}
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusCreated, images)
}

func (s *Server) exportImage(w http.ResponseWriter, r *http.Request) error {
	var source api.ImageSource
	if err := readJSON(w, r, &source); err != nil {
		return err
	}
	img, err := s.imageOf(r.Context(), source)
	if err != nil {
		return err
	}
	defer img.Release()
	var name string
	if !imagestore.IsDigest(source.Image) {
		name, _ = imagestore.NormalName(source.Image) // a sandbox's disk has none
	}
	w.Header().Set("Content-Type", "application/x-tar")
	if err := img.Export(w, name); err != nil {
		slog.Warn("an export broke off", "image", img.Digest, "error", err)
		panic(http.ErrAbortHandler) // so that the caller cannot take the archive for whole
	}
	return nil
}

func (s *Server) tagImage(w http.ResponseWriter, r *http.Request) error {
	var request api.TagRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	if _, err := s.sandboxes.Images.NewTag(request.Name); err != nil {
		return err
	}
	img, err := s.imageOf(r.Context(), request.ImageSource)
	if err != nil {
		return err
	}
	defer img.Release()
	if err := s.sandboxes.Images.Tag(img.Digest, request.Name); err != nil {
		return err
	}
	return s.describeImage(w, img.Digest)
}

func (s *Server) switchImage(w http.ResponseWriter, r *http.Request) error {
	var request api.SwitchImageRequest
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	sandbox, err := s.sandboxes.SwitchImage(r.Context(), r.PathValue("ref"), request)
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, sandbox)
}
