//go:build linux

package e2e

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
)

// soakProjectFile comes from the project, so the first write to it is a copy-up.
const soakProjectFile = "project"

// soakFiles is what a workspace has acknowledged: for each file, lines that it must
// hold. It may hold more, from calls whose outcome no one learnt.
type soakFiles map[string][]string

func newSoakFiles() soakFiles { return soakFiles{soakProjectFile: {"from the host\n"}} }

func (f soakFiles) clone() soakFiles {
	out := soakFiles{}
	for name, lines := range f {
		out[name] = slices.Clone(lines)
	}
	return out
}

// common is what holds whether a workspace is as f says, or as other does.
func (f soakFiles) common(other soakFiles) soakFiles {
	out := f.clone()
	for name, lines := range out {
		out[name] = slices.DeleteFunc(lines, func(line string) bool { return !slices.Contains(other[name], line) })
	}
	return out
}

// lost describes each file that lacks an acknowledged line, unless it is in doubt.
func (f soakFiles) lost(found map[string]string, inDoubt map[string]bool) (losses []string) {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		lacks := func(line string) bool { return !strings.Contains(found[name], line) }
		if i := slices.IndexFunc(f[name], lacks); i >= 0 && !inDoubt[name] {
			losses = append(losses, fmt.Sprintf("%s lacks %.40q, and has %d bytes: %.200q", name, f[name][i], len(found[name]), found[name]))
		}
	}
	return losses
}

func readSoakFiles(ctx context.Context, c *client.Client, id string) (map[string]string, error) {
	stream, err := c.ReadTar(ctx, id, api.ArchiveRequest{Path: api.WorkspaceDir})
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	found := map[string]string{}
	for archive := tar.NewReader(stream); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, stream) // a failure comes last
			return found, err
		} else if err != nil {
			return nil, err
		}
		content, err := io.ReadAll(archive)
		if err != nil {
			return nil, err
		}
		found[path.Base(header.Name)] = string(content)
	}
}
