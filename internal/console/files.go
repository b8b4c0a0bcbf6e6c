package console

import (
	"archive/tar"
	"io"
	"net/http"
	"strconv"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
)

// maxFileBytes bounds a download, which the page holds in memory.
const maxFileBytes = 256 << 20

func (c *console) listFolder(w http.ResponseWriter, r *http.Request) error {
	entries, err := c.client.ListFolder(r.Context(), r.PathValue("id"), r.URL.Query().Get("path"))
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, entries)
}

// readFile sends a file, or the first bytes of it that `head` asks for, as a type that no browser runs.
func (c *console) readFile(w http.ResponseWriter, r *http.Request) error {
	id, path := r.PathValue("id"), r.URL.Query().Get("path")
	archive, err := c.client.ReadTar(r.Context(), id, api.ArchiveRequest{Path: api.Text(path)})
	if api.IsKind(err, api.Denied) {
		archive, err = c.client.ReadTar(r.Context(), id, api.ArchiveRequest{Path: api.Text(path), User: "0"})
	}
	if err != nil {
		return err
	}
	defer archive.Close()
	entries := tar.NewReader(archive)
	header, err := entries.Next()
	if err != nil {
		return err
	}
	size := header.Size
	if head, err := strconv.ParseUint(r.URL.Query().Get("head"), 10, 32); err == nil {
		size = min(size, int64(head))
	}
	switch {
	case header.Typeflag != tar.TypeReg:
		return api.Errorf(api.Invalid, "%s is not a regular file", path)
	case size > maxFileBytes:
		return api.Errorf(api.Exhausted, "the console sends files of up to %d MiB", maxFileBytes>>20).WithHint("Copy it with `paddock cp %s:PATH .`.", id)
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", "attachment")
	w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	_, _ = io.CopyN(w, entries, size) // the length shows the page a cut
	return nil
}
