package client

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/paddock-sandbox/paddock/api"
)

// ExportSnapshot returns a snapshot as one file, for the caller to close. It is
// whole only if it is read to io.EOF.
func (c *Client) ExportSnapshot(ctx context.Context, name string, filesOnly bool) (io.ReadCloser, error) {
	path := snapshotPath(name) + "/export"
	if filesOnly {
		path += "?files_only=true"
	}
	reply, err := c.stream(ctx, http.MethodGet, path, nil)
	if err != nil {
		return nil, err
	}
	return archiveBody{reply, func(err error) error { return c.transportError(ctx, err) }}, nil
}

// ImportSnapshot makes a snapshot from what ExportSnapshot returned, here or elsewhere.
// The file is not trusted. If the import fails, nothing of it is left.
func (c *Client) ImportSnapshot(ctx context.Context, request api.ImportSnapshotRequest, file io.Reader) (*api.ImportedSnapshot, error) {
	encoded, err := json.Marshal(request)
	if err == nil {
		err = c.Lend(&api.Workspace{Folder: request.Folder})
	}
	if err != nil {
		return nil, err
	}
	reply, err := c.stream(ctx, http.MethodPost, "/v1/snapshots?"+url.Values{"request": {string(encoded)}}.Encode(), io.NopCloser(file))
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	imported := &api.ImportedSnapshot{}
	if err := json.NewDecoder(reply.Body).Decode(imported); err != nil {
		return nil, fmt.Errorf("reading the daemon's reply: %w", err)
	}
	return imported, nil
}
