package client

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/preset"
)

// ChangeNetwork edits a sandbox's rules, at once: connections that they no
// longer allow are cut. A preset that the change does not define is resolved here.
func (c *Client) ChangeNetwork(ctx context.Context, ref string, change api.NetworkChange) (*api.Sandbox, error) {
	setups, err := c.definePresets(&change.Presets, change.Allow, change.Deny)
	if err != nil {
		return nil, err
	}
	sandbox, err := c.sandboxCall(ctx, http.MethodPatch, sandboxPath(ref, "/network"), change)
	if err != nil {
		return nil, err
	}
	return sandbox, c.setUp(ctx, sandbox.ID, setups)
}

// NetLog calls each with the entries of a sandbox's network log, oldest first.
// The sandbox may have been removed. An error from each ends it, and is returned.
func (c *Client) NetLog(ctx context.Context, ref string, query api.NetLogQuery, each func(api.NetEvent) error) error {
	reply, err := c.stream(ctx, http.MethodGet, netLogPath(ref, "log", query), nil)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	decoder := json.NewDecoder(reply.Body)
	for {
		var event api.NetEvent
		if err := decoder.Decode(&event); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return c.transportError(ctx, err)
		}
		if err := each(event); err != nil {
			return err
		}
	}
}

// NetSummary sums up the entries that NetLog would give now.
func (c *Client) NetSummary(ctx context.Context, ref string, query api.NetLogQuery) (summary api.NetSummary, err error) {
	err = c.call(ctx, http.MethodGet, netLogPath(ref, "summary", query), nil, &summary)
	return summary, err
}

// NetExplain says what would become of a request. It sends none, and looks up no name that is not allowed.
func (c *Client) NetExplain(ctx context.Context, ref string, question api.NetQuestion) (answer api.NetExplanation, err error) {
	err = c.call(ctx, http.MethodPost, sandboxPath(ref, "/network/explain"), question, &answer)
	return answer, err
}

func netLogPath(ref, what string, query api.NetLogQuery) string {
	values := url.Values{"verdict": {string(query.Verdict)}, "follow": {fmt.Sprint(query.Follow)}}
	if !query.Since.IsZero() {
		values.Set("since", query.Since.Format(time.RFC3339Nano))
	}
	return sandboxPath(ref, "/network/"+what+"?"+values.Encode())
}

// createWithPresets is Create, with the presets resolved on this machine.
func (c *Client) createWithPresets(ctx context.Context, request api.CreateRequest, observe func(api.CreateEvent)) (*api.Sandbox, error) {
	setups, err := c.definePresets(&request.Network.Presets, request.Network.Allow, request.Network.Deny)
	if err != nil {
		return nil, err
	}
	sandbox, err := c.postCreate(ctx, request, observe)
	if err != nil {
		return nil, err
	}
	if err := c.setUp(ctx, sandbox.ID, setups); err != nil {
		return nil, errors.Join(err, c.Remove(context.WithoutCancel(ctx), sandbox.ID, true))
	}
	return sandbox, nil
}

// definePresets replaces presets by a map that has all those in the rules. It
// returns the files that the allowed ones among the added need.
func (c *Client) definePresets(presets *map[string]api.Preset, allow, deny []string) (setups []preset.Setup, err error) {
	defined := map[string]api.Preset{}
	maps.Copy(defined, *presets)
	for _, name := range policy.PresetNames(allow, deny) {
		if _, ok := defined[name]; ok {
			continue
		}
		resolved, err := preset.Open(c.dirs.Config).Resolve(name)
		if err != nil {
			return nil, err
		}
		if defined[name] = resolved.Preset; slices.Contains(policy.PresetNames(allow), name) {
			setups = append(setups, resolved.Setups...)
		}
	}
	*presets = defined
	return setups, nil
}

// setUp writes presets' files through the sandbox's agent, unless it has its own.
func (c *Client) setUp(ctx context.Context, id string, setups []preset.Setup) error {
	for _, setup := range setups {
		present, err := c.ReadTar(ctx, id, api.ArchiveRequest{Path: api.Text(setup.Unless), User: "root"})
		if err == nil {
			_ = present.Close()
		} else if api.IsKind(err, api.NotFound) {
			_, err = c.WriteTar(ctx, id, api.ArchiveRequest{Path: "/", User: "root"}, archiveOf(setup.Files()))
		}
		if err != nil {
			return fmt.Errorf("writing %s for a preset: %w", setup.Unless, err)
		}
	}
	return nil
}

func archiveOf(files []preset.File) io.Reader {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, file := range files {
		header := &tar.Header{Name: file.Path[1:], Mode: 0o644, Size: int64(len(file.Content)), ModTime: time.Now()}
		if strings.HasSuffix(file.Path, "/") {
			header.Typeflag, header.Mode = tar.TypeDir, 0o755
		}
		// Writing to memory does not fail.
		_ = writer.WriteHeader(header)
		_, _ = writer.Write(file.Content)
	}
	_ = writer.Close()
	return &archive
}
