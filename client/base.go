package client

import (
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/paddock-sandbox/paddock/api"
)

// BeginBase starts the upload of a workspace. The daemon takes what it can from
// the folder's previous upload; if files are missing, CompleteBase must follow.
func (c *Client) BeginBase(ctx context.Context, manifest *api.Manifest) (*api.BaseUpload, error) {
	upload := &api.BaseUpload{}
	if err := c.call(ctx, http.MethodPost, "/v1/bases", manifest, upload); err != nil {
		return nil, err
	}
	return upload, nil
}

// CompleteBase sends an upload's missing files, in the form that api.ContentEnd
// describes. After a failure the upload must begin again.
func (c *Client) CompleteBase(ctx context.Context, id string, content io.Reader) error {
	reply, err := c.stream(ctx, http.MethodPut, "/v1/bases/"+url.PathEscape(id)+"/content", content)
	if err != nil {
		return err
	}
	return reply.Body.Close()
}

// LatestRepositories describes the git repositories in a folder's latest upload,
// if the daemon still has one, so that the next need not send their history again.
func (c *Client) LatestRepositories(ctx context.Context, folder string) ([]api.Repository, error) {
	var repositories []api.Repository
	err := c.call(ctx, http.MethodGet, "/v1/bases/latest/repositories?folder="+url.QueryEscape(folder), nil, &repositories)
	return repositories, err
}
