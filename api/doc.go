// Package api holds the messages of Paddock's native API: JSON over HTTP, with
// routes under /v1. The daemon, the Go client and the command line's --json
// output all use these types, so fields may be added but never changed.
package api
