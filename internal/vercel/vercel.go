//go:build linux

// Package vercel answers Vercel's Sandbox SDK, under /vercel. Its types go no further.
//
// A sandbox has one session, with the sandbox's own id, through every stop and resume.
package vercel

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/adapter"
	"github.com/paddock-sandbox/paddock/internal/e2b"
	"github.com/paddock-sandbox/paddock/internal/edge"
)

const (
	vendor  = "vercel"
	region  = "paddock"
	workdir = "/vercel/sandbox"
)

type (
	call   = adapter.Call
	object = adapter.Object
)

// API is all that is served.
func API() adapter.Vendor {
	const session = " /v2/sandboxes/sessions/{sandbox}"
	do := adapter.Do
	return adapter.Vendor{
		Name: vendor, Failure: failure,
		// The SDK insists on these. The key alone says whose a call is.
		Everywhere: []string{"teamId", "projectId", "project"},
		Routes: map[string]adapter.Route{
			"POST /v3/sandboxes":             do(create),
			"GET /v2/sandboxes":              do(list, "limit", "cursor", "sortBy", "sortOrder", "namePrefix", "tags"),
			"GET /v2/sandboxes/{sandbox}":    do(get, "resume"),
			"PATCH /v2/sandboxes/{sandbox}":  do(update),
			"DELETE /v2/sandboxes/{sandbox}": do(remove),
			"GET /v2/sandboxes/sessions":     do(adapter.NoRoute, "name", "limit", "cursor", "sortOrder"),

			"POST" + session + "/stop":               do(stop),
			"POST" + session + "/extend-timeout":     do(running(extend)),
			"POST" + session + "/network-policy":     do(running(setPolicy)),
			"POST" + session + "/snapshot":           do(running(takeSnapshot)),
			"POST" + session + "/cmd":                do(running(runCommand)),
			"GET" + session + "/cmd/{command}":       do(running(getCommand), "wait"),
			"GET" + session + "/cmd/{command}/logs":  do(running(commandLogs)),
			"POST" + session + "/cmd/{command}/kill": do(running(killCommand)),
			"POST" + session + "/fs/mkdir":           do(running(makeDir)),
			"POST" + session + "/fs/read":            do(running(readFile)),
			"POST" + session + "/fs/write":           do(running(writeFiles)),

			"GET /v2/sandboxes/snapshots":               do(listSnapshots, "name", "limit", "cursor", "sortOrder"),
			"GET /v2/sandboxes/snapshots/tree":          do(adapter.NoRoute, "snapshotId", "limit", "sortOrder"),
			"GET /v2/sandboxes/snapshots/{snapshot}":    do(getSnapshot),
			"DELETE /v2/sandboxes/snapshots/{snapshot}": do(removeSnapshot),
		},
	}
}

// Mount puts the API on the server's port.
func Mount(front *edge.Server, control *e2b.Server) { API().Mount(front, control) }

func failure(status int, message string) any {
	return object{"error": object{"code": strings.ToLower(strings.ReplaceAll(http.StatusText(status), " ", "_")), "message": message}}
}

// running answers for a stopped sandbox with the status at which the SDK resumes it, and tries again.
func running(serve func(*call) (any, error)) func(*call) (any, error) {
	return func(c *call) (any, error) {
		if !c.Box.Access.Reachable {
			return nil, &adapter.StatusError{Status: http.StatusGone, Message: "the sandbox is stopped"}
		}
		return serve(c)
	}
}

// page answers with one page of a list, under the key name.
func page[T any](c *call, name string, all []T, key func(T) (time.Time, string), describe func(T) object) (any, error) {
	if by := c.Query("sortBy"); by != "" && by != "createdAt" {
		return nil, adapter.Refuse(fmt.Sprintf("sortBy %.40q", by))
	}
	items, next, err := adapter.Page(c, all, c.Query("sortOrder") == "asc", key)
	return object{name: adapter.Each(items, describe), "pagination": object{"count": len(items), "next": next}}, err
}
