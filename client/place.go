package client

import (
	"context"
	"net/http"
	"net/url"

	"github.com/paddock-sandbox/paddock/api"
)

// The calls that upload a base say what it is for, so that a cluster's replica can choose the node.
const (
	ForFolderHeader  = "Paddock-For-Folder" // escaped as in a query
	ForSandboxHeader = "Paddock-For-Sandbox"
)

// placeKey is the header that a context's calls carry.
type placeKey string

// ForSandbox marks the upload of a base that is to be synced into a sandbox. A cluster sends it to that sandbox's node.
func ForSandbox(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, placeKey(ForSandboxHeader), id)
}

func forFolder(ctx context.Context, folder api.Text) context.Context {
	return context.WithValue(ctx, placeKey(ForFolderHeader), string(folder))
}

func sayPlace(request *http.Request) {
	for _, name := range []string{ForSandboxHeader, ForFolderHeader} {
		if value, ok := request.Context().Value(placeKey(name)).(string); ok {
			request.Header.Set(name, url.QueryEscape(value))
		}
	}
}
