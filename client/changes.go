package client

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"

	"github.com/paddock-sandbox/paddock/api"
)

// Changes lists a sandbox's unapplied work. It is quick, and starts nothing.
func (c *Client) Changes(ctx context.Context, ref string) (*api.Changes, error) {
	changes := &api.Changes{}
	if err := c.call(ctx, http.MethodGet, sandboxPath(ref, "/changes"), nil, changes); err != nil {
		return nil, err
	}
	return changes, nil
}

// OpenReview fixes a sandbox's unapplied changes, so that what is applied is what
// was read. End it with AcceptReview or CloseReview.
func (c *Client) OpenReview(ctx context.Context, ref string, request api.ReviewRequest) (*api.Review, error) {
	review := &api.Review{}
	if err := c.call(ctx, http.MethodPost, sandboxPath(ref, "/reviews"), request, review); err != nil {
		return nil, err
	}
	return review, nil
}

func reviewPath(ref, review, suffix string) string {
	return sandboxPath(ref, "/reviews/"+url.PathEscape(review)+suffix)
}

// PatchOptions change what ReviewPatch returns.
type PatchOptions struct {
	// OmitBinary names binary files without their content. Git cannot apply such a patch.
	OmitBinary bool
}

// ReviewPatch returns a review as a patch in git's format, for the caller to
// close. It can be read to its end even if the review is closed first.
func (c *Client) ReviewPatch(ctx context.Context, ref, review string, options PatchOptions) (io.ReadCloser, error) {
	path := reviewPath(ref, review, "/patch")
	if options.OmitBinary {
		path += "?omit_binary=true"
	}
	reply, err := c.stream(ctx, http.MethodGet, path, nil)
	if err != nil {
		return nil, err
	}
	return reply.Body, nil
}

// ReviewContent returns versions of a review's files end to end, for the caller to close.
func (c *Client) ReviewContent(ctx context.Context, ref, review string, versions []*api.FileVersion) (io.ReadCloser, error) {
	var request api.ContentRequest
	for _, version := range versions {
		request.SHA256 = append(request.SHA256, version.SHA256)
	}
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	reply, err := c.stream(ctx, http.MethodPost, reviewPath(ref, review, "/content"), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	return reply.Body, nil
}

// AcceptReview records that a review has been applied, and ends it.
func (c *Client) AcceptReview(ctx context.Context, ref, review string, request api.AcceptRequest) error {
	return c.call(ctx, http.MethodPost, reviewPath(ref, review, "/accept"), request, nil)
}

// CloseReview ends a review. Its changes stay unapplied.
func (c *Client) CloseReview(ctx context.Context, ref, review string) error {
	return c.call(ctx, http.MethodDelete, reviewPath(ref, review, ""), nil, nil)
}

// Sync merges a newer copy of the host's folder into a sandbox, and starts the
// sandbox if there is anything to write. Conflicts are in the result, not an error.
func (c *Client) Sync(ctx context.Context, ref string, request api.SyncRequest) (*api.SyncResult, error) {
	result := &api.SyncResult{}
	if err := c.call(ctx, http.MethodPost, sandboxPath(ref, "/sync"), request, result); err != nil {
		return nil, err
	}
	return result, nil
}
