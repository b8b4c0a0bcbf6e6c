package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/version"
)

const instructions = `These tools work in Linux sandboxes, apart from the user's machine. %s
A sandbox reaches only the hosts that the user has allowed, and no tool changes that: if you need another, ask the user.`

// schemas spares each request of a stateless server the work of deriving them.
var schemas = sdk.NewSchemaCache()

type server struct {
	Options
	backend Backend
	sdk     *sdk.Server
}

// NewServer returns a server with the tools that suit the backend.
func NewServer(backend Backend, options Options) *sdk.Server {
	s := &server{Options: options, backend: backend, sdk: sdk.NewServer(
		&sdk.Implementation{Name: "paddock", Title: "Paddock", Version: version.Version},
		&sdk.ServerOptions{
			Instructions: fmt.Sprintf(instructions, options.About), SchemaCache: schemas,
			Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}}, // they never change, so no client need listen
		},
	)}
	s.sdk.AddReceivingMiddleware(dropNulls)
	s.addCommandTools()
	s.addFileTools()
	s.addSandboxTools()
	if strings.Contains(options.Image, "desktop") {
		s.addDesktopTools()
	}
	return s.sdk
}

// Serve answers one client on a pair of streams, until it hangs up or ctx ends.
func Serve(ctx context.Context, backend Backend, options Options, in io.ReadCloser, out io.WriteCloser) error {
	return NewServer(backend, options).Run(ctx, &sdk.IOTransport{Reader: in, Writer: out})
}

// dropNulls takes a null argument for one left out, as many models mean it.
func dropNulls(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
		var arguments map[string]json.RawMessage
		if call, ok := request.(*sdk.CallToolRequest); ok && call.Params != nil && json.Unmarshal(call.Params.Arguments, &arguments) == nil && arguments != nil {
			maps.DeleteFunc(arguments, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
			call.Params.Arguments, _ = json.Marshal(arguments) // it came from JSON
		}
		return next(ctx, method, request)
	}
}

type result = sdk.CallToolResult

// The kinds of tool, for a client that asks before some.
var (
	reads   = &sdk.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)}
	adds    = &sdk.ToolAnnotations{DestructiveHint: new(false), OpenWorldHint: new(false)}
	changes = &sdk.ToolAnnotations{OpenWorldHint: new(false)}
	exposes = &sdk.ToolAnnotations{DestructiveHint: new(false)}
	acts    = &sdk.ToolAnnotations{}
)

func add[In any](s *server, name string, kind *sdk.ToolAnnotations, description string, do func(context.Context, In) (*result, error)) {
	tool := &sdk.Tool{Name: name, Description: description, Annotations: kind}
	sdk.AddTool(s.sdk, tool, func(ctx context.Context, _ *sdk.CallToolRequest, in In) (*result, any, error) {
		if s.Within != nil {
			var end func()
			ctx, end = s.Within(ctx, name)
			defer end()
		}
		out, err := do(ctx, in)
		return out, nil, s.explain(err)
	})
}

// target is part of the arguments of each tool that works on a sandbox.
type target struct {
	Sandbox string `json:"sandbox,omitempty" jsonschema:"The sandbox's id. Leave it out for the default sandbox, if there is one."`
}

func (t target) name() string { return t.Sandbox }

// addInside is the only way from a model's name for a sandbox to its id.
func addInside[In interface{ name() string }](s *server, name string, kind *sdk.ToolAnnotations, description string, do func(context.Context, string, In) (*result, error)) {
	add(s, name, kind, description, func(ctx context.Context, in In) (*result, error) {
		id, err := s.backend.Reach(ctx, in.name())
		if err != nil {
			return nil, err
		}
		return do(ctx, id, in)
	})
}

func (s *server) explain(err error) error {
	if err == nil {
		return nil
	}
	if s.Explain != nil {
		err = s.Explain(err)
	}
	failure := api.AsError(err)
	return errors.New(clipped(strings.TrimSpace(failure.Message + "\n" + failure.Hint)))
}

func say(format string, args ...any) *result {
	return &result{Content: []sdk.Content{&sdk.TextContent{Text: fmt.Sprintf(format, args...)}}}
}
