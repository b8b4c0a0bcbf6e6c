package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
	"github.com/paddock-sandbox/paddock/internal/tarcopy"
)

// CopyOptions adjusts CopyIn and CopyOut.
type CopyOptions struct {
	// User is whose rights apply in the sandbox, and who owns the new files there.
	User string
	// WithGit lets CopyOut write .git, whose hooks and configuration would run on this machine.
	WithGit bool
	// Progress, if set, is written all that is transferred.
	Progress io.Writer
}

// CopyIn copies a local file or folder into a sandbox. As with cp, it goes into
// dest if that is a folder and becomes dest if not, and a source that ends in
// "/." stands for its contents. Links, modes and modification times are kept.
func (c *Client) CopyIn(ctx context.Context, ref, source, dest string, options CopyOptions) (api.CopyResult, error) {
	if _, err := os.Lstat(source); err != nil {
		return api.CopyResult{}, tarcopy.Describe(err)
	}
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(tarcopy.Pack(writer, source)) }()
	request := api.ArchiveRequest{Path: api.Text(dest), Top: api.Text(tarcopy.Top(filepath.ToSlash(source))), User: options.User}
	return c.WriteTar(ctx, ref, request, options.observe(reader))
}

// CopyOut is CopyIn the other way. It does not trust the sandbox: it writes
// nothing outside dest or through a link, and no device, pipe or set-id bit.
func (c *Client) CopyOut(ctx context.Context, ref, source, dest string, options CopyOptions) (api.CopyResult, error) {
	archive, err := c.ReadTar(ctx, ref, api.ArchiveRequest{Path: api.Text(source), User: options.User})
	if err != nil {
		return api.CopyResult{}, err
	}
	defer archive.Close()
	// The name comes from the request, so the sandbox cannot choose what it overwrites.
	top := tarcopy.Top(wire.ResolvePath(source, "/", "/"))
	return tarcopy.Unpack(options.observe(archive), dest, tarcopy.Options{Top: top, WithGit: options.WithGit})
}

func (o CopyOptions) observe(archive io.Reader) io.Reader {
	if o.Progress == nil {
		return archive
	}
	return io.TeeReader(archive, o.Progress)
}

// WriteTar unpacks a tar stream in a sandbox, starting it if need be.
func (c *Client) WriteTar(ctx context.Context, ref string, request api.ArchiveRequest, archive io.Reader) (result api.CopyResult, err error) {
	reply, err := c.stream(ctx, http.MethodPut, archivePath(ref, request), io.NopCloser(archive))
	if err != nil {
		return result, err
	}
	defer reply.Body.Close()
	if err := json.NewDecoder(reply.Body).Decode(&result); err != nil {
		return result, fmt.Errorf("reading the daemon's reply: %w", err)
	}
	return result, nil
}

// ReadTar returns a file or folder of a sandbox as a tar stream, for the caller
// to close. The sandbox chooses every byte of it, names included. A stopped
// sandbox is started; a crashed one is read, and stays as it is.
func (c *Client) ReadTar(ctx context.Context, ref string, request api.ArchiveRequest) (io.ReadCloser, error) {
	reply, err := c.stream(ctx, http.MethodGet, archivePath(ref, request), nil)
	if err != nil {
		return nil, err
	}
	return archiveBody{reply, func(err error) error { return c.transportError(ctx, err) }}, nil
}

func archivePath(ref string, request api.ArchiveRequest) string {
	query := url.Values{"path": {string(request.Path)}, "top": {string(request.Top)}, "user": {request.User}}
	return sandboxPath(ref, "/archive?"+query.Encode())
}

// archiveBody ends in the error that cut the stream short, if one did.
type archiveBody struct {
	reply    *http.Response
	describe func(error) error
}

func (b archiveBody) Read(into []byte) (int, error) {
	n, err := b.reply.Body.Read(into)
	if err == nil {
		return n, nil
	}
	if !errors.Is(err, io.EOF) {
		return n, b.describe(err)
	}
	report := b.reply.Trailer.Get(api.ErrorTrailer)
	if report == "" {
		return n, io.EOF
	}
	failure := &api.Error{Kind: api.Internal, Message: "the archive was cut short"}
	_ = json.Unmarshal([]byte(report), failure) // it is a failure either way
	return n, failure
}

func (b archiveBody) Close() error { return b.reply.Body.Close() }
