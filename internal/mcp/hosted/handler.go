//go:build linux

// Package hosted serves MCP on the server's port, to the holders of keys. It keeps no
// session: the key and the URL of each request say which sandboxes it may use.
package hosted

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/e2b"
	"github.com/paddock-sandbox/paddock/internal/edge"
	"github.com/paddock-sandbox/paddock/internal/mcp"
	"github.com/paddock-sandbox/paddock/internal/team"
)

const (
	aboutOwn   = "Start one with create_sandbox, and give its id to the other tools. A sandbox is deleted a day after its last use."
	aboutGiven = "A tool that is given no sandbox uses the user's own. A fork is deleted a day after its last use."
)

type serverKey struct{}

// Mount serves /mcp. Calls end with ctx.
func Mount(ctx context.Context, front *edge.Server, control *e2b.Server) {
	protocol := http.NewCrossOriginProtection().Handler(sdk.NewStreamableHTTPHandler(
		func(r *http.Request) *sdk.Server { return r.Context().Value(serverKey{}).(*sdk.Server) },
		// A reply that begins only when its tool has ended lets the audit log name what was made.
		// The SDK's check of Host would refuse a proxy's; here the key is what stops a rebound name.
		&sdk.StreamableHTTPOptions{Stateless: true, JSONResponse: true, DisableLocalhostProtection: true, MaxRequestBodyBytes: sdk.DefaultMaxLineLength},
	))
	front.Handle("/mcp", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		b := &backend{control: control, guests: guests{control.Sandboxes}, front: front}
		options, err := b.readURL(request, r.URL.RawQuery)
		if err != nil {
			edge.Fail(w, err)
			return
		}
		options.Within = func(call context.Context, tool string) (context.Context, func()) {
			audit.Subject(request, tool)
			ctx, cancel := context.WithCancel(request)
			stop := context.AfterFunc(call, cancel)
			return ctx, func() { stop(); cancel() }
		}
		options.Explain = func(err error) error {
			audit.Subject(request, "(failed)") // the status is 200 all the same
			return hideInternal(err)
		}
		protocol.ServeHTTP(w, r.WithContext(context.WithValue(request, serverKey{}, mcp.NewServer(b, options))))
	}))
}

// readURL takes what the key's holder chose. Another key or another choice is another scope,
// so that no model finds a sandbox with rights that its own URL does not give.
func (b *backend) readURL(ctx context.Context, rawQuery string) (options mcp.Options, _ error) {
	query, err := url.ParseQuery(rawQuery)
	for name, values := range query {
		if slices.Contains(values, "") || name != "allow" && (len(values) > 1 || name != "image" && name != "sandbox") {
			err = errors.ErrUnsupported
		}
	}
	if b.given = query.Get("sandbox"); err != nil || b.given != "" && len(query) > 1 {
		return options, api.Errorf(api.Invalid, "/mcp takes either sandbox=ID, or image=NAME and any number of allow=HOST")
	}
	b.terms = e2b.Terms{Template: query.Get("image"), Allow: slices.Sorted(slices.Values(query["allow"])), Term: term}
	choice, _ := json.Marshal([]any{team.From(ctx).KeyID, b.given, b.terms.Template, b.terms.Allow}) // these are plain values
	b.terms.Labels = map[string]string{scopeLabel: fmt.Sprintf("%.12x", sha256.Sum256(choice))}
	options = mcp.Options{About: aboutOwn, Image: b.terms.Template}
	if b.given != "" {
		given, err := b.control.Describe(ctx, b.given)
		options.About, options.Image, options.Given = aboutGiven, given.Image, true
		return options, err
	}
	return options, nil
}

// hideInternal keeps back a cause that may name the host's paths.
func hideInternal(err error) error {
	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return api.Errorf(api.Unavailable, "the call was cut short")
	case !api.IsKind(err, api.Internal):
		return err
	}
	slog.Error("an MCP tool failed", "error", err)
	return api.Errorf(api.Internal, "Paddock failed; the server's log says why")
}
