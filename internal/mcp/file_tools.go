package mcp

import (
	"context"
	"net/http"
	"slices"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/api"
)

// maxImageBytes stays, in base64, under the 5 MB that models' APIs take.
const maxImageBytes = 3_500_000

var imageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}

type fileArguments struct {
	target
	Path string `json:"path" jsonschema:"A path in the sandbox: absolute, or relative to the folder in which commands start."`
}

type readArguments struct {
	fileArguments
	Offset int `json:"offset,omitempty" jsonschema:"The first line to show, counted from 1."`
	Limit  int `json:"limit,omitempty" jsonschema:"The most lines to show."`
}

type writeArguments struct {
	fileArguments
	Content string `json:"content"`
}

type editArguments struct {
	fileArguments
	Old string `json:"old_text" jsonschema:"The exact text to replace, with its indentation."`
	New string `json:"new_text"`
	All bool   `json:"replace_all,omitempty" jsonschema:"Replace every occurrence. Without this, there must be exactly one."`
}

func (s *server) addFileTools() {
	addInside(s, "read_file", reads, "Read a text file in a sandbox, or look at a PNG, JPEG, GIF or WebP image. "+
		"A long file comes in parts, with a note on where to go on.", inTurn(s.readFile))
	addInside(s, "write_file", changes, "Create a text file in a sandbox, with any missing folders, or replace all of its content.", inTurn(s.writeFile))
	addInside(s, "edit_file", changes, "Replace a piece of text in a file in a sandbox. If that cannot be done, the file is left as it was.", inTurn(s.editFile))
}

// inTurn makes a tool wait for the other file tools at work in its sandbox.
func inTurn[In any](do func(context.Context, string, In) (*result, error)) func(context.Context, string, In) (*result, error) {
	return func(ctx context.Context, id string, in In) (*result, error) {
		done, err := takeTurn(ctx, id)
		if err != nil {
			return nil, err
		}
		defer done()
		return do(ctx, id, in)
	}
}

func (s *server) readFile(ctx context.Context, id string, in readArguments) (*result, error) {
	f, err := s.open(ctx, id, in.Path, true)
	if err != nil {
		return nil, err
	}
	if isImage(f.content) {
		return showImage(f.content)
	}
	text, _, err := decode(f.content)
	if err == nil {
		text, err = page(text, in.Offset, in.Limit)
	}
	return say("%s", text), err
}

func isImage(data []byte) bool { return slices.Contains(imageTypes, http.DetectContentType(data)) }

func showImage(data []byte) (*result, error) {
	if len(data) > maxImageBytes {
		return nil, api.Errorf(api.Invalid, "the image has %d bytes, and at most %d can be shown", len(data), maxImageBytes).WithHint("Make a smaller copy.")
	}
	return &result{Content: []sdk.Content{&sdk.ImageContent{Data: data, MIMEType: http.DetectContentType(data)}}}, nil
}

func (s *server) writeFile(ctx context.Context, id string, in writeArguments) (*result, error) {
	f, err := s.open(ctx, id, in.Path, false)
	if err != nil && !api.IsKind(err, api.NotFound) {
		return nil, err
	}
	f.content = []byte(in.Content)
	return say("Wrote %d bytes to %s.", len(f.content), in.Path), s.save(ctx, id, f)
}

func (s *server) editFile(ctx context.Context, id string, in editArguments) (*result, error) {
	f, err := s.open(ctx, id, in.Path, true)
	if err != nil {
		return nil, err
	}
	var count int
	if f.content, count, err = edit(f.content, in.Old, in.New, in.All); err != nil {
		return nil, err
	}
	return say("Replaced %d in %s.", count, in.Path), s.save(ctx, id, f)
}
