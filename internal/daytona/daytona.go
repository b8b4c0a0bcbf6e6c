//go:build linux

// Package daytona answers Daytona's SDK, under /daytona. Its types go no further.
package daytona

import (
	"net/http"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/adapter"
	"github.com/paddock-sandbox/paddock/internal/e2b"
	"github.com/paddock-sandbox/paddock/internal/edge"
)

const (
	vendor      = "daytona"
	toolboxPath = "/toolbox"
	// EventsRoute is the one route that needs no key.
	EventsRoute = "GET /" + vendor + "/socket.io/"
)

type (
	call   = adapter.Call
	object = adapter.Object
)

// API is all that is served.
func API() adapter.Vendor {
	do := adapter.Do
	routes := map[string]adapter.Route{
		"POST /sandbox":                                   do(create),
		"GET /sandbox":                                    do(list, "cursor", "limit", "id", "name", "labels", "states"),
		"GET /sandbox/{sandbox}":                          do(info),
		"DELETE /sandbox/{sandbox}":                       do(remove),
		"POST /sandbox/{sandbox}/start":                   do(start),
		"POST /sandbox/{sandbox}/stop":                    do(stop, "force"),
		"PUT /sandbox/{sandbox}/labels":                   do(setLabels),
		"POST /sandbox/{sandbox}/last-activity":           do(active(func(*call) (any, error) { return nil, nil })),
		"POST /sandbox/{sandbox}/network-settings":        do(setNetwork),
		"GET /sandbox/{sandbox}/ports/{port}/preview-url": do(previewLink),
	}
	for pattern, route := range map[string]adapter.Route{
		"POST /process/execute":  do(execute),
		"POST /process/code-run": do(runCode),

		"POST /process/session":                                   do(createSession),
		"GET /process/session":                                    do(listSessions),
		"GET /process/session/{session}":                          do(inSession(session.info)),
		"DELETE /process/session/{session}":                       do(inSession(session.remove)),
		"POST /process/session/{session}/exec":                    do(inSession(session.execute)),
		"GET /process/session/{session}/command/{command}":        do(onCommand(job.info)),
		"GET /process/session/{session}/command/{command}/logs":   do(onCommand(job.logs), "follow"),
		"POST /process/session/{session}/command/{command}/input": do(onCommand(job.input)),
		"GET /process/session/entrypoint":                         do(adapter.NoRoute),

		"GET /user-home-dir":        do(func(c *call) (any, error) { return folderAt(c, "~") }),
		"GET /work-dir":             do(func(c *call) (any, error) { return folderAt(c, "") }),
		"GET /files":                do(listFiles, "path", "depth"),
		"DELETE /files":             do(removeFile, "path", "recursive"),
		"GET /files/info":           do(statFile, "path"),
		"POST /files/folder":        do(makeFolder, "path", "mode"),
		"POST /files/move":          do(moveFile, "source", "destination"),
		"POST /files/permissions":   do(setPermissions, "path", "owner", "group", "mode"),
		"GET /files/search":         do(searchNames, "path", "pattern"),
		"GET /files/find":           do(searchText, "path", "pattern"),
		"POST /files/replace":       do(replaceText),
		"POST /files/bulk-upload":   do(upload),
		"POST /files/bulk-download": do(download),
	} {
		routes[strings.Replace(pattern, "/", toolboxPath+"/{sandbox}/", 1)] = do(active(route.Serve), route.Query...)
	}
	return adapter.Vendor{Name: vendor, Routes: routes, Failure: failure}
}

// Mount puts the API on the server's port.
func Mount(front *edge.Server, control *e2b.Server) {
	API().Mount(front, control)
	front.HandleKeyless(EventsRoute, http.HandlerFunc(declineEvents))
}

func failure(status int, message string) any {
	return object{"statusCode": status, "message": message, "error": http.StatusText(status)}
}

// active needs a started sandbox, and puts its auto-stop off for as long as the call lasts.
func active(serve func(*call) (any, error)) func(*call) (any, error) {
	return func(c *call) (any, error) {
		if !c.Box.Access.Reachable {
			return nil, api.Errorf(api.Conflict, "sandbox %s is stopped", c.Box.ID).WithHint("Start it first.")
		}
		id, lease := c.Box.ID, *c.Box.Tenancy.Lease
		term := time.Duration(lease.TermMS) * time.Millisecond
		// Each renewal is a write to disk, so it gives some more than the term, and most calls need none.
		renew := func() error { return c.Control.Sandboxes.SetDeadline(c, id, term+autoStopSlack) }
		if time.Until(lease.Until) < term {
			if err := renew(); err != nil {
				return nil, err
			}
		}
		over := make(chan struct{})
		defer close(over)
		go func() {
			for {
				select {
				case <-over:
					return
				case <-time.After(autoStopSlack):
					_ = renew() // if the sandbox has gone, the call says so
				}
			}
		}()
		return serve(c)
	}
}
