//go:build linux

// Package adapter is what the adapters for Daytona's and Vercel's SDKs share: routes that
// see only their caller's sandboxes, and calls into a guest. Sandboxes come from package
// e2b, so that there is one place for quotas and the operator's limits.
package adapter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/e2b"
	"github.com/paddock-sandbox/paddock/internal/edge"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Object is a reply.
type Object = map[string]any

// Route answers a call. What it returns is sent as JSON, unless that is nil.
type Route struct {
	Serve func(*Call) (any, error)
	// Query names the parameters that it reads. Any other is refused.
	Query []string
}

// Do makes a Route.
func Do(serve func(*Call) (any, error), query ...string) Route { return Route{serve, query} }

// Vendor is one API.
type Vendor struct {
	// Name is also the first element of its paths.
	Name string
	// Routes are by pattern, without that element. {sandbox} in one is looked up first.
	Routes map[string]Route
	// Everywhere names the parameters that any call may have.
	Everywhere []string
	// Failure words an error as the SDK reads it.
	Failure func(status int, message string) any
}

// Call is one request, with a team's key.
type Call struct {
	context.Context
	W       http.ResponseWriter
	R       *http.Request
	Front   *edge.Server
	Control *e2b.Server
	// Box is the sandbox that the path names, or that Load found.
	Box e2b.Lent

	vendor   string
	begun    bool
	holdings *holdings
	held     *int // shared with any copy of the call
}

// StatusError is a failure that an SDK knows by its status.
type StatusError struct {
	Status  int
	Message string
}

func (e *StatusError) Error() string { return e.Message }

// Refuse is the error for something that the vendor has, and Paddock has not.
func Refuse(what string) *api.Error {
	return api.Errorf(api.Unsupported, "Paddock does not implement %s", what)
}

// Patterns lists the routes as they are mounted.
func (v Vendor) Patterns() (all []string) {
	for pattern := range v.Routes {
		all = append(all, v.mounted(pattern))
	}
	slices.Sort(all)
	return all
}

func (v Vendor) mounted(pattern string) string {
	return strings.Replace(pattern, "/", "/"+v.Name+"/", 1)
}

// Mount puts the routes on the server's port, and refuses all others by name.
func (v Vendor) Mount(front *edge.Server, control *e2b.Server) {
	held := &holdings{byTeam: map[string]int{}}
	handle := func(pattern string, serve func(*Call) (any, error)) {
		front.Handle(v.mounted(pattern), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			v.answer(&Call{Context: r.Context(), W: w, R: r, Front: front, Control: control, vendor: v.Name, holdings: held, held: new(int)}, serve)
		}))
	}
	for pattern, route := range v.Routes {
		handle(pattern, func(c *Call) (any, error) {
			if ref := c.R.PathValue("sandbox"); ref != "" {
				if err := c.Load(ref); err != nil {
					return nil, err
				}
			}
			if err := e2b.CheckQuery(c.R, slices.Concat(route.Query, v.Everywhere)...); err != nil {
				return nil, err
			}
			return route.Serve(c)
		})
	}
	handle("/", NoRoute)
}

// NoRoute refuses a call by its method and path.
func NoRoute(c *Call) (any, error) {
	return nil, Refuse(fmt.Sprintf("%.20s %.300s", c.R.Method, c.R.URL.EscapedPath()))
}

func (v Vendor) answer(c *Call, serve func(*Call) (any, error)) {
	defer c.letGo()
	reply, err := serve(c)
	status := http.StatusOK
	if known, ok := errors.AsType[*StatusError](err); ok {
		status, reply = known.Status, v.Failure(known.Status, known.Message)
	} else if err != nil {
		var message string
		status, message = e2b.Explain(c.R, err)
		reply = v.Failure(status, message)
	}
	switch {
	case c.begun && err != nil:
		panic(http.ErrAbortHandler) // so that a part is not taken for the whole
	case reply != nil:
		_ = httpjson.Write(c.W, status, reply) // these are plain values
	}
}

// Begin sends the header of a reply that the route writes itself.
func (c *Call) Begin(contentType string) {
	if !c.begun {
		c.begun = true
		c.W.Header().Set("Content-Type", contentType)
		c.Flush()
	}
}

// Flush sends what was written so far.
func (c *Call) Flush() { _ = http.NewResponseController(c.W).Flush() }

// Load sets Box, by an id or a name. Another team's sandbox is one that does not exist.
func (c *Call) Load(ref string) (err error) {
	c.Box, err = c.Control.FindLent(c, c.vendor, ref)
	return err
}

// Read reads the body, and refuses by name each field that into lacks.
func (c *Call) Read(into any) error { return e2b.ReadJSON(c.W, c.R, into) }

// Query returns a parameter.
func (c *Call) Query(name string) string { return c.R.URL.Query().Get(name) }

// Stop ends the sandbox's processes and keeps its files, or removes it if it is ephemeral.
func (c *Call) Stop() error {
	if Ephemeral(c.Box) {
		return c.Remove()
	}
	_, err := c.Control.Sandboxes.Suspend(c, c.Box.ID, false)
	return err
}

// Remove deletes the sandbox.
func (c *Call) Remove() error { return c.Control.Sandboxes.Remove(c, c.Box.ID, true) }

// Ephemeral reports whether a sandbox goes when it stops.
func Ephemeral(box e2b.Lent) bool { return box.Tenancy.Lease.OnEnd == sandbox.LeaseRemove }

// Name is what a sandbox was called, or its id.
func Name(box e2b.Lent) string { return cmp.Or(box.Foreign.Name, box.ID) }

// Notes returns what an adapter kept with a sandbox.
func Notes[T any](box e2b.Lent) (notes T) {
	_ = json.Unmarshal(box.Foreign.Notes, &notes) // Encode wrote it
	return notes
}

// Encode is the reverse of Notes.
func Encode(notes any) json.RawMessage {
	data, _ := json.Marshal(notes) // these are plain values
	return data
}
