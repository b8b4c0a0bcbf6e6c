package mcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
)

const (
	// postCell hands stdin to the image's interpreter, with the sandbox's variables. When it is killed, the cell is interrupted.
	postCell = `exec curl --silent --show-error --fail --no-buffer --noproxy '*' --data-binary @- \
	--header "Paddock-Environment: $(env -0 | base64 -w0)" http://127.0.0.1:49999/execute`
	maxEventBytes = 2 * maxImageBytes
	maxCellImages = 4
)

// cell gathers the interpreter's events, which come one a line.
type cell struct {
	text   io.Writer
	images []sdk.Content
	failed bool
	line   []byte
}

func (s *server) runCell(ctx context.Context, id string, in codeArguments) (*result, error) {
	request, _ := json.Marshal(map[string]string{"code": in.Code, "language": strings.ToLower(in.Language)}) // strings always marshal
	output := newClip(" Print less.")
	events := &cell{text: output}
	streams := client.Streams{Stdin: bytes.NewReader(request), Stdout: events, Stderr: output}
	ending, err := s.finish(ctx, id, api.Command{Argv: []api.Text{"sh", "-c", postCell}}, in.timed, streams)
	if err != nil {
		return nil, err
	}
	text := output.Lines()
	if ending.Status != 0 {
		text += describeExit(ending.Exit)
	}
	failed := events.failed || ending.Status != 0
	if failed {
		text += s.describeBlocked(ctx, id, ending.began)
	}
	out := say("%s", cmp.Or(text, "[No output.]"))
	out.Content, out.IsError = append(out.Content, events.images...), failed
	return out, nil
}

func (c *cell) Write(data []byte) (int, error) {
	for part := range bytes.Lines(data) {
		if len(c.line) <= maxEventBytes {
			c.line = append(c.line, part...)
		}
		if part[len(part)-1] == '\n' {
			c.take(c.line)
			c.line = c.line[:0]
		}
	}
	return len(data), nil
}

func (c *cell) take(line []byte) {
	var event struct{ Type, Text, PNG, JPEG, Name, Value, Traceback string }
	if json.Unmarshal(line, &event) != nil {
		fmt.Fprintln(c.text, "[A result was left out, as too large.]")
		return
	}
	switch event.Type {
	case "stdout", "stderr":
		fmt.Fprint(c.text, event.Text)
	case "error":
		c.failed = true
		fmt.Fprintln(c.text, cmp.Or(event.Traceback, event.Name+": "+event.Value))
	case "result":
		fmt.Fprintln(c.text, event.Text)
		c.takeImage(cmp.Or(event.PNG, event.JPEG))
	}
}

func (c *cell) takeImage(encoded string) {
	data, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || !isImage(data) {
		return
	}
	if shown, err := showImage(data); err == nil && len(c.images) < maxCellImages {
		c.images = append(c.images, shown.Content...)
	} else {
		fmt.Fprintln(c.text, "[An image was left out, as too large or one too many.]")
	}
}
