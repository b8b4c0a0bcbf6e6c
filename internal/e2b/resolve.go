//go:build linux

package e2b

import (
	"context"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/image/imagestore"
	"github.com/paddock-sandbox/paddock/internal/image/recipe"
)

// origin is what a sandbox or a build starts from.
type origin struct {
	source
	templateID, alias string
	limits            api.Limits
}

// resolve finds a template: the team's own, or else one that all teams share. It pulls nothing.
func (s *Server) resolve(ctx context.Context, team, ref string) (origin, error) {
	if t, v, err := s.catalog.of(team).tagged(team, ref); err == nil {
		return origin{v.Source, t.ID, t.Name, v.Limits}, s.provide(ctx, v.Source)
	} else if t != nil {
		return origin{}, err
	}
	name := strings.TrimSuffix(ref, ":"+defaultTag)
	if !s.isShared(name) {
		return origin{}, noTemplate(ref).WithHint("Build it, or have the operator give an image that name.")
	}
	if err := s.provide(ctx, source{Name: name}); err != nil {
		return origin{}, err
	}
	if !s.Sandboxes.Images.Has(name) {
		if err := s.awaitBuiltIn(ctx, name); err != nil {
			return origin{}, err
		}
	}
	return origin{source: source{Name: name}, templateID: name, alias: name}, nil
}

// isShared reports whether ref is a built-in image, or one that the operator has named.
// A digest is no name: it could lead to any team's image.
func (s *Server) isShared(ref string) bool {
	name, err := imagestore.NormalName(ref)
	if err != nil || imagestore.IsDigest(ref) || strings.Contains(name, "@") || strings.HasPrefix(name, imagePrefix) {
		return false
	}
	if _, err := s.Sandboxes.InspectSnapshot(ref); err == nil || imagestore.ShortName(name) == api.HostImage {
		return false
	}
	return s.Sandboxes.Images.Has(ref) || recipe.Find(ref) != nil || s.Cluster != nil && s.Cluster.HasImage(ref)
}
