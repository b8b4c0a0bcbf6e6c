package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
)

func imagePath(ref string) string { return "/v1/images/" + pathSegment(ref) }

// pathSegment escapes a name so that even "" and ".." reach the daemon's check of it.
func pathSegment(name string) string {
	return strings.ReplaceAll(url.PathEscape(cmp.Or(name, " ")), ".", "%2E")
}

// Images returns all stored images, the latest to be added first.
func (c *Client) Images(ctx context.Context) (images []api.Image, err error) {
	err = c.call(ctx, http.MethodGet, "/v1/images", nil, &images)
	return images, err
}

// InspectImage describes an image. Here and elsewhere, ref is its name, or at
// least the first 12 digits of its digest.
func (c *Client) InspectImage(ctx context.Context, ref string) (*api.Image, error) {
	return fetch[api.Image](ctx, c, http.MethodGet, imagePath(ref), nil)
}

// ImageOrigin says whether ref needs a pull, and from which registry.
func (c *Client) ImageOrigin(ctx context.Context, ref string) (*api.ImageOrigin, error) {
	return fetch[api.ImageOrigin](ctx, c, http.MethodGet, imagePath(ref)+"/origin", nil)
}

// TagImage gives a name to an image, or to a new image of a sandbox's disk.
func (c *Client) TagImage(ctx context.Context, request api.TagRequest) (*api.Image, error) {
	return fetch[api.Image](ctx, c, http.MethodPost, "/v1/images/tag", request)
}

// RemoveImage takes a name away, and with the last one the image. If that is in
// use, the error's kind is api.Conflict.
func (c *Client) RemoveImage(ctx context.Context, ref string) error {
	return c.call(ctx, http.MethodDelete, imagePath(ref), nil, nil)
}

// SwitchImage restarts a sandbox on another image, with its workspace and home and no other file.
func (c *Client) SwitchImage(ctx context.Context, ref string, request api.SwitchImageRequest) (*api.Sandbox, error) {
	return c.sandboxCall(ctx, http.MethodPost, sandboxPath(ref, "/image"), request)
}

// PullImage fetches an image. Progress may be nil.
func (c *Client) PullImage(ctx context.Context, request api.PullRequest, progress func(api.ImageProgress)) (*api.Image, error) {
	return c.followImageWork(ctx, "/v1/images/pull", request, progress)
}

// PushImage sends an image to a registry. Progress may be nil.
func (c *Client) PushImage(ctx context.Context, request api.PushRequest, progress func(api.ImageProgress)) (*api.Image, error) {
	return c.followImageWork(ctx, "/v1/images/push", request, progress)
}

// ImportImages stores the images in a `docker save` archive, a tar of an OCI layout
// or a tar of a root file system, with gzip, zstd or neither. Name may be empty
// if the archive has its own.
func (c *Client) ImportImages(ctx context.Context, archive io.Reader, name string) (images []api.Image, err error) {
	reply, err := c.stream(ctx, http.MethodPost, "/v1/images/import?name="+url.QueryEscape(name), archive)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	err = json.NewDecoder(reply.Body).Decode(&images)
	return images, err
}

// ExportImage returns a tar of an OCI layout, which `docker load` also reads, for the caller to close.
func (c *Client) ExportImage(ctx context.Context, source api.ImageSource) (io.ReadCloser, error) {
	return c.postForStream(ctx, "/v1/images/export", source)
}

func fetch[T any](ctx context.Context, c *Client, method, path string, in any) (*T, error) {
	out := new(T)
	if err := c.call(ctx, method, path, in, out); err != nil {
		return nil, err
	}
	return out, nil
}

func (c *Client) postForStream(ctx context.Context, path string, request any) (io.ReadCloser, error) {
	data, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	reply, err := c.stream(ctx, http.MethodPost, path, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	return reply.Body, nil
}

func (c *Client) followImageWork(ctx context.Context, path string, request any, progress func(api.ImageProgress)) (*api.Image, error) {
	outcome := func(e api.ImageEvent) (*api.Image, *api.Error) { return e.Image, e.Error }
	return followEvents(ctx, c, path, request, outcome, func(e api.ImageEvent) {
		if e.Progress != nil && progress != nil {
			progress(*e.Progress)
		}
	})
}
