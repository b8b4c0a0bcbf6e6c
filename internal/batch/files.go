package batch

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/paths"
	"github.com/paddock-sandbox/paddock/internal/tarcopy"
)

// File is a file or folder that a task starts with.
type File struct {
	Path       string // in the sandbox: absolute, or relative to where commands run
	Content    []byte
	Executable bool
	// From is a path beside the tasks file, as written, and source is where that leads.
	From, source string
}

func filesInto(files *[]File, folder string) reader {
	return func(object json.RawMessage) error {
		return eachMember(object, func(name string, value json.RawMessage) error {
			file := File{Path: path.Clean(name)}
			if name == "" || strings.Contains(name, "\x00") || strings.HasPrefix(file.Path+"/", "../") {
				return errors.New("write a path below the working folder, or an absolute one")
			}
			err := file.read(value, folder)
			*files = append(*files, file)
			return err
		})
	}
}

func (f *File) read(value json.RawMessage, folder string) error {
	sources := 0
	source := func(use func(text string) error) reader {
		return func(value json.RawMessage) error {
			var text string
			if sources++; json.Unmarshal(value, &text) != nil {
				return errors.New("it takes a string")
			}
			return use(text)
		}
	}
	read := source(func(text string) error { f.Content = []byte(text); return nil })
	if value[0] == '{' {
		read = fields{
			"text":   read,
			"base64": source(func(text string) (err error) { f.Content, err = base64.StdEncoding.DecodeString(text); return err }),
			"from":   source(func(text string) error { return f.locate(text, folder) }),
			"executable": func(value json.RawMessage) error {
				if json.Unmarshal(value, &f.Executable) != nil {
					return errors.New("it takes true or false")
				}
				return nil
			},
		}.read
	}
	switch err := read(value); {
	case err != nil:
		return err
	case sources != 1 || value[0] == 'n':
		return errors.New(`give its text, or an object with one of "text", "base64" and "from"`)
	case f.From != "" && f.Executable:
		return errors.New(`a file that comes "from" the host keeps its own mode`)
	case f.From == "" && (f.Path == "." || f.Path == "/"):
		return errors.New("that is a folder, and cannot hold text")
	}
	return nil
}

// locate keeps a tasks file, which may be anyone's, from reaching for the user's other files.
func (f *File) locate(from, folder string) error {
	folder, err := filepath.Abs(folder)
	if err != nil {
		return err
	}
	f.From, f.source = from, paths.Real(filepath.Join(folder, from))
	if within, err := filepath.Rel(paths.Real(folder), f.source); err != nil || !filepath.IsLocal(from) || !filepath.IsLocal(within) {
		return fmt.Errorf("%q is not a relative path within the tasks file's folder", from)
	}
	_, err = os.Stat(f.source)
	return tarcopy.Describe(err)
}

// putFiles writes as the task's user, so that its commands can change them.
func (a *attempt) putFiles(ctx context.Context, files []File) error {
	inline := map[string][]File{} // by the folder that their paths start from
	for _, file := range files {
		if !path.IsAbs(file.Path) {
			file.Path = path.Join(a.workdir, file.Path)
		}
		if file.From == "" {
			top := "."
			if path.IsAbs(file.Path) {
				top = "/"
			}
			inline[top] = append(inline[top], file)
		} else if err := a.copyIn(ctx, file); err != nil {
			return err
		}
	}
	for top, files := range inline {
		if err := a.unpack(ctx, top, func(out io.Writer) error { return packInline(out, files) }); err != nil {
			return err
		}
	}
	return nil
}

func (a *attempt) copyIn(ctx context.Context, file File) error {
	source, err := os.Open(file.source)
	if err != nil {
		return tarcopy.Describe(err)
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		return a.unpack(ctx, file.Path, func(out io.Writer) error { return tarcopy.Pack(out, file.source+"/.") })
	}
	return a.unpack(ctx, path.Dir(file.Path), func(out io.Writer) error {
		archive := tarcopy.NewWriter(out)
		entry := tarcopy.Entry{Name: path.Base(file.Path), Type: tar.TypeReg, Perm: int64(info.Mode().Perm()), Modified: info.ModTime(), Size: info.Size()}
		return cmp.Or(archive.Add(entry, source), archive.Close())
	})
}

func (a *attempt) unpack(ctx context.Context, folder string, pack func(io.Writer) error) error {
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(pack(writer)) }()
	_, err := a.Client.WriteTar(ctx, a.result.Sandbox, api.ArchiveRequest{Path: api.Text(folder), User: a.user}, reader)
	return err
}

func packInline(out io.Writer, files []File) error {
	archive := tarcopy.NewWriter(out)
	for _, file := range files {
		entry := tarcopy.Entry{Name: strings.TrimPrefix(file.Path, "/"), Type: tar.TypeReg, Perm: 0o644, Modified: time.Now(), Size: int64(len(file.Content))}
		if file.Executable {
			entry.Perm = 0o755
		}
		if err := archive.Add(entry, bytes.NewReader(file.Content)); err != nil {
			return err
		}
	}
	return archive.Close()
}
