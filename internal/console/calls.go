package console

import (
	"context"
	"net/http"

	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

// listing serves a call that takes nothing.
func listing[Out any](call func(context.Context) (Out, error)) handler {
	return about(func(ctx context.Context, _ string) (Out, error) { return call(ctx) })
}

// about serves a call that takes the id in the path.
func about[Out any](call func(ctx context.Context, id string) (Out, error)) handler {
	return asking(func(ctx context.Context, id string, _ struct{}) (Out, error) { return call(ctx, id) })
}

// asking serves a call that takes the id in the path, and a JSON request.
func asking[In, Out any](call func(ctx context.Context, id string, request In) (Out, error)) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		var request In
		if err := readJSON(w, r, &request); err != nil {
			return err
		}
		reply, err := call(r.Context(), r.PathValue("id"), request)
		if err != nil {
			return err
		}
		return httpjson.Write(w, http.StatusOK, reply)
	}
}
