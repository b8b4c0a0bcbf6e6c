package mcp

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"sync"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	maxFileBytes = 8 << 20
	maxLinks     = 16
	// filePatience bounds a guest that never finishes a file.
	filePatience = 2 * time.Minute
)

// file is a regular file in a sandbox. Its path has no link at its end.
type file struct {
	path    string
	mode    int64
	content []byte
}

// open follows links. If nothing is at their end, the error is api.NotFound, and the file is a new one there.
func (s *server) open(ctx context.Context, id, name string, withContent bool) (f file, err error) {
	if name == "" {
		return f, api.Errorf(api.Invalid, "the path is empty")
	}
	ctx, cancel := context.WithTimeout(ctx, filePatience)
	defer cancel()
	f = file{path: name, mode: 0o644}
	for range maxLinks {
		link, err := s.fetch(ctx, id, &f, withContent)
		if err != nil || link == "" {
			return f, err
		}
		if folder, _ := path.Split(f.path); !path.IsAbs(link) {
			link = cmp.Or(folder, "./") + link // not cleaned, since ".." may follow a link
		}
		f.path = link
	}
	return f, api.Errorf(api.Invalid, "%s leads through too many links", name)
}

// fetch fills f in, or returns where the link at its path leads.
func (s *server) fetch(ctx context.Context, id string, f *file, withContent bool) (link string, _ error) {
	stream, err := s.backend.ReadTar(ctx, id, api.ArchiveRequest{Path: api.Text(f.path)})
	if err != nil {
		return "", err
	}
	defer stream.Close()
	archive := tar.NewReader(stream)
	header, err := archive.Next()
	switch {
	case err != nil:
		return "", api.Errorf(api.Invalid, "cannot read %s: %v", f.path, err)
	case header.Typeflag == tar.TypeSymlink && header.Linkname != "":
		return header.Linkname, nil
	case header.Typeflag != tar.TypeReg:
		return "", api.Errorf(api.Invalid, "%s is a folder or a special file", f.path).WithHint("Look at it with run_command.")
	case withContent && header.Size > maxFileBytes:
		return "", tooLarge(f.path).WithHint("Use run_command, with a program such as grep or sed.")
	}
	if f.mode = header.Mode; withContent {
		f.content, err = io.ReadAll(archive)
	}
	return "", err
}

func tooLarge(name string) *api.Error {
	return api.Errorf(api.Invalid, "the file tools take up to %d MiB, and %s is larger", maxFileBytes>>20, name)
}

// save replaces the file whole or not at all, and makes its folders.
func (s *server) save(ctx context.Context, id string, f file) error {
	folder, name := path.Split(f.path)
	switch {
	case name == "" || name == "." || name == "..":
		return api.Errorf(api.Invalid, "%s names a folder, not a file", f.path)
	case len(f.content) > maxFileBytes:
		return tooLarge("the new content")
	}
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	// The format keeps the time exact, which build tools go by.
	header := &tar.Header{Name: name, Mode: f.mode, Size: int64(len(f.content)), ModTime: time.Now(), Format: tar.FormatPAX}
	if err := writer.WriteHeader(header); err != nil {
		return api.Errorf(api.Invalid, "%q cannot be a file's name", name)
	}
	_, _ = writer.Write(f.content) // writing to memory does not fail
	_ = writer.Close()
	ctx, cancel := context.WithTimeout(ctx, filePatience)
	defer cancel()
	if _, err := s.backend.WriteTar(ctx, id, api.ArchiveRequest{Path: api.Text(folder)}, &archive); err != nil {
		return fmt.Errorf("writing %s: %w", f.path, err)
	}
	return nil
}

// turns has a channel for each sandbox in which a tool is at a file, closed when it is done.
var turns sync.Map

// takeTurn keeps edits that a model sends together from undoing each other, and bounds the memory that files take.
func takeTurn(ctx context.Context, id string) (done func(), _ error) {
	ours := make(chan struct{})
	for {
		other, taken := turns.LoadOrStore(id, ours)
		if !taken {
			return func() { turns.Delete(id); close(ours) }, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
