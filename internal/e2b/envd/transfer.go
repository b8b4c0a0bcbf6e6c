//go:build linux

package envd

import (
	"cmp"
	"compress/gzip"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/e2b"
	"github.com/paddock-sandbox/paddock/internal/edge"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

const (
	bytesType        = "application/octet-stream"
	metadataHeader   = "x-metadata-"
	maxMetadataBytes = 4 << 10
	maxUploadFiles   = 10_000
	maxPathBytes     = 4096
)

func (s *service) files(w http.ResponseWriter, r *http.Request) {
	// A page anywhere may use a signed URL. No credential here is one that a browser adds by itself.
	w.Header().Set("Access-Control-Allow-Origin", "*")
	c := &call{service: s, w: w, r: r}
	var err error
	switch r.Method {
	case http.MethodOptions:
		w.Header().Set("Access-Control-Allow-Headers", "*")
		w.WriteHeader(http.StatusNoContent)
	case http.MethodGet, http.MethodHead:
		err = c.transfer("read", (*call).download)
	case http.MethodPost:
		err = c.transfer("write", (*call).upload)
	default:
		err = api.Errorf(api.Invalid, "a file is read with GET and written with POST")
	}
	if err != nil {
		failHTTP(w, err)
	}
}

func (c *call) transfer(operation string, handle func(*call) error) (err error) {
	if c.access, err = c.authorizeTransfer(operation); err != nil {
		return err
	}
	audit.Credit(c.r.Context(), c.access.Team, "")
	audit.Subject(c.r.Context(), c.access.ID)
	c.user = cmp.Or(c.r.URL.Query().Get("username"), c.access.User)
	return c.within(handle)
}

func (c *call) authorizeTransfer(operation string) (e2b.Access, error) {
	id, query := edge.TargetOf(c.r.Context()).SandboxID, c.r.URL.Query()
	if id != "" && !query.Has("signature") {
		return e2b.Authorize(c.manager, id, c.r.Header.Get(tokenHeader))
	}
	signed, err := parseSignature(query, operation, time.Now())
	if err != nil {
		return e2b.Access{}, err
	}
	if id == "" {
		return c.signers.Authorize(signed.isBy)
	}
	access, err := e2b.Lookup(c.manager, id)
	if err == nil && !signed.isBy(access.Token) {
		return e2b.Access{}, e2b.ErrBadToken
	}
	return access, err
}

func (c *call) download() error {
	name := c.r.URL.Query().Get("path")
	file, err := ask(c, func(agent *guestclient.Client) (*guestclient.File, error) { return agent.OpenFile(c.ctx, c.file(name)) })
	if err != nil {
		return err
	}
	defer file.Close()
	// The guest wrote these bytes, so no browser may take them for a page of this origin.
	header := c.w.Header()
	header.Set("Content-Type", bytesType)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Security-Policy", "sandbox; default-src 'none'")
	header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(name)}))
	header.Set("Cache-Control", "no-store")
	if strings.Contains(c.r.Header.Get("Range"), ",") {
		c.r.Header.Del("Range") // several ranges get the whole file
	}
	switch {
	case c.r.Method == http.MethodHead:
		http.ServeContent(c.w, c.r, "", file.Modified, file)
	// Every client accepts gzip among others. One that names it alone has asked for it.
	case c.r.Header.Get("Accept-Encoding") == "gzip" && c.r.Header.Get("Range") == "":
		header.Set("Content-Encoding", "gzip")
		packer, _ := gzip.NewWriterLevel(c.w, gzip.BestSpeed) // the level is valid
		copyWhole(packer, file)
		_ = packer.Close() // a caller that has gone needs no reply
	case file.Size == 0: // or unknown, as under /proc
		copyWhole(c.w, file)
	default:
		http.ServeContent(c.w, c.r, "", file.Modified, file)
	}
	return nil
}

// copyWhole breaks the connection if it fails, so that a part is not taken for the whole.
func copyWhole(to io.Writer, from io.Reader) {
	if _, err := io.Copy(to, from); err != nil {
		panic(http.ErrAbortHandler)
	}
}

type written struct {
	Name     string            `json:"name"`
	Type     string            `json:"type"`
	Path     string            `json:"path"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

func (c *call) upload() error {
	metadata, err := metadataOf(c.r.Header)
	if err != nil {
		return err
	}
	body, err := unpacked(c.r)
	if err != nil {
		return err
	}
	var files []written
	write := func(name string, content io.Reader) error {
		if name == "" || len(name) > maxPathBytes || len(files) == maxUploadFiles {
			return api.Errorf(api.Invalid, "an upload has up to %d files, each with a path of 1 to %d bytes", maxUploadFiles, maxPathBytes)
		}
		file := c.file(name)
		file.Attributes = metadata
		entry, err := await(c, func(agent *guestclient.Client) (guestclient.Pending[wire.Entry], error) {
			return agent.WriteFile(c.ctx, file, content)
		})
		name = strings.Clone(entry.Path[:min(len(entry.Path), maxPathBytes)])
		files = append(files, written{Name: path.Base(name), Type: "file", Path: name, Metadata: metadata})
		return err
	}
	name := c.r.URL.Query().Get("path")
	switch kind, parameters, _ := mime.ParseMediaType(c.r.Header.Get("Content-Type")); kind {
	case bytesType:
		err = write(name, body)
	case "multipart/form-data":
		err = eachPart(multipart.NewReader(body, parameters["boundary"]), name, write)
	default:
		err = api.Errorf(api.Invalid, "send a file as multipart/form-data or as %s", bytesType)
	}
	if err == nil {
		reply(c.w, http.StatusOK, files)
	}
	return err
}

func unpacked(r *http.Request) (io.Reader, error) {
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
		return r.Body, nil
	case "gzip":
		body, err := gzip.NewReader(r.Body)
		if err != nil {
			return nil, api.Errorf(api.Invalid, "the body is not gzip: %v", err)
		}
		return body, nil
	default:
		return nil, api.Errorf(api.Invalid, "the encoding %q is not supported; use gzip or none", encoding)
	}
}

// eachPart writes the parts named file. With a fixed path, which is all that a signature covers, there may be only one.
func eachPart(parts *multipart.Reader, fixed string, write func(name string, content io.Reader) error) error {
	for count := 0; ; {
		part, err := parts.NextRawPart()
		switch {
		case err == io.EOF && count > 0: // a wrapped one is a form that was cut short
			return nil
		case errors.Is(err, io.EOF):
			return api.Errorf(api.Invalid, "the form is unfinished, or has no part named file")
		case err != nil:
			return api.Errorf(api.Invalid, "bad form: %v", err)
		case part.FormName() != "file":
			continue
		case fixed != "" && count > 0:
			return api.Errorf(api.Invalid, "several files cannot be written to the one path %q; only the first was", fixed)
		}
		// Part.FileName would cut the path to its last element.
		_, parameters, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		if err := write(cmp.Or(fixed, formEscapes.Replace(parameters["filename"])), part); err != nil {
			return err
		}
		count++
	}
}

// formEscapes undoes what browsers, Node and Python do to a file's name in a form.
var formEscapes = strings.NewReplacer("%22", `"`, "%0A", "\n", "%0D", "\r")

func metadataOf(header http.Header) (map[string]string, error) {
	metadata, size := map[string]string{}, 0
	for name, values := range header {
		if key, ok := strings.CutPrefix(strings.ToLower(name), metadataHeader); ok && key != "" {
			metadata[key] = values[0]
			size += len(metadataPrefix) + len(key) + len(values[0])
		}
	}
	if size > maxMetadataBytes {
		return nil, api.Errorf(api.Invalid, "a file's metadata may have %d bytes at most", maxMetadataBytes)
	}
	return metadata, nil
}
