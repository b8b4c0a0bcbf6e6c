//go:build linux

package vercel

import (
	"compress/gzip"
	"io"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/adapter"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

func fileInBody(c *call) (wire.File, error) {
	var request struct{ Path, Cwd string }
	err := c.Read(&request)
	return c.File(adapter.Resolve(workdir, request.Cwd), request.Path), err
}

func makeDir(c *call) (any, error) {
	file, err := fileInBody(c)
	if err != nil {
		return nil, err
	}
	return object{}, c.MakeDir(file)
}

func readFile(c *call) (any, error) {
	name, err := fileInBody(c)
	if err != nil {
		return nil, err
	}
	file, err := c.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	c.Begin("application/octet-stream")
	_, err = io.Copy(c.W, file)
	return nil, err
}

// writeFiles has the guest unpack the archive, as its user.
func writeFiles(c *call) (any, error) {
	archive, err := gzip.NewReader(c.R.Body)
	if err != nil {
		return nil, api.Errorf(api.Invalid, "the body is not gzip: %v", err)
	}
	into := api.ArchiveRequest{Path: api.Text(adapter.Resolve(workdir, c.R.Header.Get("X-Cwd")))}
	_, err = adapter.Ask(c, func(agent *guestclient.Client) (api.CopyResult, error) { return agent.WriteTar(c, into, archive) })
	return object{}, err
}
