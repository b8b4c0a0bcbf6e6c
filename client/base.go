package client

import (
	"context"
	"io"
	"net/http"
	"net/url"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/filestamp"
)

// BeginBase starts the upload of a workspace. The daemon takes what it can from
// the folder's previous upload, and on this machine from the folder itself; if
// files are missing, CompleteBase must follow.
func (c *Client) BeginBase(ctx context.Context, manifest *api.Manifest) (*api.BaseUpload, error) {
	upload := &api.BaseUpload{}
	path := "/v1/bases"
	if c.dialer == nil {
		path += "?boot=" + url.QueryEscape(filestamp.Boot())
	}
	if err := c.call(forFolder(ctx, manifest.Folder), http.MethodPost, path, manifest, upload); err != nil {
		return nil, err
	}
	if len(upload.Missing) > 0 {
		c.uploads.Store(upload.ID, manifest.Folder)
	}
	return upload, nil
}

// RenewBase returns the id of a folder's latest base, as if it had been uploaded
// again, if its manifest had this digest. Otherwise it fails as api.NotFound.
func (c *Client) RenewBase(ctx context.Context, request api.RenewBaseRequest) (string, error) {
	var upload api.BaseUpload
	err := c.call(forFolder(ctx, request.Folder), http.MethodPost, "/v1/bases/latest/renew", request, &upload)
	return upload.ID, err
}

// CompleteBase sends an upload's missing files, in the form that api.ContentEnd
// describes. After a failure the upload must begin again.
func (c *Client) CompleteBase(ctx context.Context, id string, content io.Reader) error {
	if folder, known := c.uploads.LoadAndDelete(id); known {
		ctx = forFolder(ctx, folder.(api.Text))
	}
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
	err := c.call(forFolder(ctx, api.Text(folder)), http.MethodGet, "/v1/bases/latest/repositories?folder="+url.QueryEscape(folder), nil, &repositories)
	return repositories, err
}
