//go:build linux

package daytona

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"mime"
	"mime/multipart"
	"net/textproto"
	"path"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/adapter"
	"github.com/paddock-sandbox/paddock/internal/e2b"
	"github.com/paddock-sandbox/paddock/internal/guest/guestclient"
	"github.com/paddock-sandbox/paddock/internal/guest/wire"
)

const maxPathBytes = 4096

var (
	errNoPath = api.Errorf(api.Invalid, "the path is empty")
	octalMode = regexp.MustCompile(`^[0-7]{3,4}$`)
)

func fileAt(c *call, name string) wire.File { return c.File(c.Box.Workdir, name) }

func stat(c *call, name string) (wire.Entry, error) { return c.OnFile(wire.OpStat, fileAt(c, name)) }

func listFolder(c *call, folder wire.File) ([]wire.Entry, error) {
	return adapter.Await(c, func(agent *guestclient.Client) (guestclient.Pending[[]wire.Entry], error) {
		return agent.ListDir(c, folder)
	})
}

func writeFile(c *call, file wire.File, content io.Reader) error {
	_, err := adapter.Await(c, func(agent *guestclient.Client) (guestclient.Pending[wire.Entry], error) {
		return agent.WriteFile(c, file, content)
	})
	return err
}

func readFile(c *call, name wire.File) (string, error) {
	file, err := c.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content := held{call: c}
	size, err := io.Copy(&content, io.LimitReader(file, adapter.MaxHeld+1))
	if size > adapter.MaxHeld {
		return "", api.Errorf(api.Invalid, "%s is longer than %d MiB", name.Path, adapter.MaxHeld>>20).WithHint("Download it.")
	}
	return string(content.data), cmp.Or(err, content.err)
}

func folderAt(c *call, name string) (any, error) {
	entry, err := stat(c, name)
	return object{"dir": entry.Path}, err
}

func describeFile(entry wire.Entry) object {
	mode := fs.FileMode(*cmp.Or(entry.TargetMode, &entry.Mode))
	return object{
		"name": path.Base(entry.Path), "path": entry.Path, "size": entry.Size, "isDir": mode.IsDir(), "owner": entry.Owner, "group": entry.Group,
		"mode": mode.String(), "permissions": fmt.Sprintf("%04o", mode.Perm()),
		"modTime": entry.Modified.UTC().String(), "modifiedAt": entry.Modified.UTC().Format(time.RFC3339Nano),
	}
}

func statFile(c *call) (any, error) {
	entry, err := stat(c, c.Query("path"))
	return describeFile(entry), err
}

func listFiles(c *call) (_ any, err error) {
	folder := fileAt(c, c.Query("path"))
	if folder.Depth, err = strconv.Atoi(cmp.Or(c.Query("depth"), "1")); err != nil || folder.Depth < 1 {
		return nil, api.Errorf(api.Invalid, "depth must be a whole number, at least 1")
	}
	entries, err := listFolder(c, folder)
	return adapter.Each(entries, describeFile), err
}

func removeFile(c *call) (any, error) {
	name := c.Query("path")
	entry, err := stat(c, name)
	switch {
	case name == "":
		return nil, errNoPath
	case err != nil:
		return nil, err
	case fs.FileMode(entry.Mode).IsDir() && c.Query("recursive") != "true":
		return nil, api.Errorf(api.Invalid, "%s is a folder", name).WithHint("Delete it with recursive.")
	}
	_, err = c.OnFile(wire.OpRemove, fileAt(c, name))
	return nil, err
}

func moveFile(c *call) (any, error) {
	if c.Query("source") == "" || c.Query("destination") == "" {
		return nil, errNoPath
	}
	file := fileAt(c, c.Query("source"))
	file.To = fileAt(c, c.Query("destination")).Path
	_, err := c.OnFile(wire.OpMove, file)
	return nil, err
}

func checkMode(c *call) error {
	if mode := c.Query("mode"); mode != "" && !octalMode.MatchString(mode) {
		return api.Errorf(api.Invalid, "a mode is in octal, such as 755, and %.20q is not", mode)
	}
	if c.Query("path") == "" {
		return errNoPath
	}
	return nil
}

func makeFolder(c *call) (any, error) {
	if err := checkMode(c); err != nil {
		return nil, err
	}
	if _, err := c.OnFile(wire.OpMakeDir, fileAt(c, c.Query("path"))); api.IsKind(err, api.Conflict) {
		return nil, nil // one that is there keeps its mode
	} else if err != nil {
		return nil, err
	}
	return setPermissions(c)
}

func setPermissions(c *call) (any, error) {
	entry, err := stat(c, c.Query("path"))
	if err := cmp.Or(checkMode(c), err); err != nil {
		return nil, err
	}
	if owner := strings.TrimSuffix(c.Query("owner")+":"+c.Query("group"), ":"); owner != "" {
		_, err = tool(c, "root", 0, "chown", "--", owner, entry.Path)
	}
	if mode := c.Query("mode"); err == nil && mode != "" {
		_, err = tool(c, "root", 0, "chmod", "--", mode, entry.Path)
	}
	return nil, err
}

// upload takes pairs of parts: files[N].path, and then files[N].file.
func upload(c *call) (any, error) {
	parts, err := c.R.MultipartReader()
	for name := []byte(nil); err == nil; {
		var part *multipart.Part
		switch part, err = parts.NextRawPart(); {
		case err == io.EOF: //nolint:errorlint // a wrapped one is a form that was cut short
			return nil, nil
		case err != nil:
		case strings.HasSuffix(part.FormName(), ".path"):
			name, err = io.ReadAll(io.LimitReader(part, maxPathBytes+1))
		case len(name) == 0 || len(name) > maxPathBytes:
			return nil, api.Errorf(api.Invalid, "each file needs a path before it, of 1 to %d bytes", maxPathBytes)
		default:
			if err := writeFile(c, fileAt(c, string(name)), part); err != nil {
				return nil, err
			}
			name = nil
		}
	}
	return nil, api.Errorf(api.Invalid, "bad form: %v", err)
}

func download(c *call) (any, error) {
	var request struct{ Paths []string }
	if err := c.Read(&request); err != nil {
		return nil, err
	}
	form := multipart.NewWriter(c.W)
	c.Begin(form.FormDataContentType())
	for _, name := range request.Paths {
		if err := sendFile(c, form, name); err != nil {
			return nil, err
		}
	}
	return nil, form.Close()
}

// sendFile writes a part with the file, or one with the reason why it cannot be read.
func sendFile(c *call, form *multipart.Writer, name string) error {
	field, kind := "file", "application/octet-stream"
	var content io.Reader
	if file, err := c.Open(fileAt(c, name)); err == nil {
		defer file.Close()
		content = file
	} else {
		field, kind, content = "error", "application/json", bytes.NewReader(adapter.Encode(failure(e2b.Explain(c.R, err))))
	}
	part, err := form.CreatePart(textproto.MIMEHeader{
		"Content-Disposition": {mime.FormatMediaType("form-data", map[string]string{"name": field, "filename": name})}, "Content-Type": {kind},
	})
	if err == nil {
		_, err = io.Copy(part, content)
	}
	return err
}
