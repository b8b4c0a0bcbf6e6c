//go:build linux

package e2b

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
	"github.com/paddock-sandbox/paddock/internal/saved"
)

func (s *Server) templateRoutes() map[string]handler {
	return map[string]handler{
		"GET /snapshots":                 s.listSnapshots,
		"GET /templates":                 s.listTemplates,
		"GET /templates/{template}":      s.inspectTemplate,
		"DELETE /templates/{template}":   s.removeTemplate,
		"PATCH /templates/{template}":    s.publishTemplate,
		"PATCH /v2/templates/{template}": s.publishTemplate,
		"POST /templates/tags":           s.assignTags,
		"DELETE /templates/tags":         s.removeTags,
		// /templates/aliases/NAME and /templates/ID/tags, which http.ServeMux cannot hold side by side.
		"GET /templates/{template}/{part}": s.aliasOrTags,
	}
}

func (s *Server) ownTemplate(r *http.Request) (*template, error) {
	return s.catalog.of(teamOf(r)).template(teamOf(r), r.PathValue("template"))
}

type listedTemplate struct {
	size
	TemplateID    string     `json:"templateID"`
	BuildID       string     `json:"buildID"`
	BuildStatus   string     `json:"buildStatus"`
	BuildCount    int        `json:"buildCount"`
	Aliases       []string   `json:"aliases"`
	Names         []string   `json:"names"`
	Public        bool       `json:"public"`
	EnvdVersion   string     `json:"envdVersion"`
	CreatedAt     time.Time  `json:"createdAt"`
	UpdatedAt     time.Time  `json:"updatedAt"`
	CreatedBy     *struct{}  `json:"createdBy"`
	LastSpawnedAt *time.Time `json:"lastSpawnedAt"`
	// SpawnCount counts only the sandboxes that still exist.
	SpawnCount int `json:"spawnCount"`
}

type listedBuild struct {
	size
	BuildID   string    `json:"buildID"`
	Status    string    `json:"status"`
	CreatedAt time.Time `json:"createdAt"`
	UpdatedAt time.Time `json:"updatedAt"`
}

func (t *template) names(prefix, suffix string) []string {
	if t.Name == "" {
		return []string{}
	}
	return []string{prefix + t.Name + suffix}
}

func (s *Server) sizeOfBuild(v *version) size {
	limits, _, err := s.Sandboxes.Limits.Plan(v.Limits)
	if err != nil {
		return sizeOf(v.Limits)
	}
	return sizeOf(limits)
}

func (s *Server) describeTemplate(team string, t *template) listedTemplate {
	v := cmp.Or(t.build(t.Tags[defaultTag].Build), t.Builds[len(t.Builds)-1])
	out := listedTemplate{
		size: s.sizeOfBuild(v), TemplateID: t.ID, BuildID: v.ID, BuildStatus: v.Status, BuildCount: len(t.Builds),
		Aliases: t.names("", ""), Names: t.names(team+"/", ""), EnvdVersion: EnvdVersion, CreatedAt: t.CreatedAt, UpdatedAt: v.UpdatedAt,
	}
	for _, tenant := range s.tenants(team) {
		if kept, ok := stateOf(tenant); ok && kept.TemplateID == t.ID {
			out.SpawnCount, out.LastSpawnedAt = out.SpawnCount+1, cmp.Or(out.LastSpawnedAt, &tenant.CreatedAt)
		}
	}
	return out
}

func (s *Server) listTemplates(w http.ResponseWriter, r *http.Request) error {
	q := readQuery(r, "teamID")
	if q.oneOf("teamID", teamOf(r)); q.err != nil {
		return q.err
	}
	all := []listedTemplate{}
	for _, t := range s.catalog.of(teamOf(r)).Templates {
		if !t.Snapshot {
			all = append(all, s.describeTemplate(teamOf(r), t))
		}
	}
	return httpjson.Write(w, http.StatusOK, all)
}

func (s *Server) inspectTemplate(w http.ResponseWriter, r *http.Request) error {
	t, err := s.ownTemplate(r)
	if err != nil {
		return err
	}
	var builds []listedBuild
	for _, v := range slices.Backward(t.Builds) {
		builds = append(builds, listedBuild{s.sizeOfBuild(v), v.ID, v.Status, v.CreatedAt, v.UpdatedAt})
	}
	return httpjson.Write(w, http.StatusOK, struct {
		listedTemplate
		Builds []listedBuild `json:"builds"`
	}{s.describeTemplate(teamOf(r), t), builds})
}

// removeTemplate takes all of a template, but of a snapshot only the tag that is named.
func (s *Server) removeTemplate(w http.ResponseWriter, r *http.Request) error {
	team, ref := teamOf(r), r.PathValue("template")
	defer s.forgetBuilds()
	return noContent(w, s.changeTemplates(team, func(h *holdings) error {
		t, err := h.template(team, ref)
		if err != nil {
			return err
		}
		if _, tag := splitName(team, ref); t.Snapshot && tag != "" {
			_, _, err := h.tagged(team, ref)
			delete(t.Tags, tag)
			return err
		}
		for _, v := range t.Builds {
			h.Garbage = append(h.Garbage, v.Source)
		}
		h.Templates = without(h.Templates, t)
		return nil
	}))
}

func (s *Server) publishTemplate(w http.ResponseWriter, r *http.Request) error {
	var request struct {
		Public bool `json:"public"`
	}
	t, err := s.ownTemplate(r)
	if err := cmp.Or(err, readJSON(w, r, &request)); err != nil {
		return err
	}
	if request.Public {
		return notImplemented("public templates").WithHint("The operator shares an image with all teams by `paddock image tag`.")
	}
	return httpjson.Write(w, http.StatusOK, map[string]any{"names": t.names(teamOf(r)+"/", "")})
}

func (s *Server) aliasOrTags(w http.ResponseWriter, r *http.Request) error {
	switch part := r.PathValue("part"); {
	case r.PathValue("template") == "aliases":
		return s.inspectAlias(w, teamOf(r), part)
	case part == "tags":
		return s.listTags(w, r)
	}
	return api.Errorf(api.NotFound, "there is no route GET %.300s", r.URL.EscapedPath())
}

func (s *Server) inspectAlias(w http.ResponseWriter, team, alias string) error {
	t, _, err := s.catalog.of(team).tagged(team, alias)
	switch _, tag := splitName(team, alias); {
	case t != nil && (err == nil || tag == ""):
		return httpjson.Write(w, http.StatusOK, map[string]any{"templateID": t.ID, "public": false})
	case t == nil && s.isShared(alias):
		return httpjson.Write(w, http.StatusOK, map[string]any{"templateID": alias, "public": true})
	}
	return err
}

func (s *Server) listTags(w http.ResponseWriter, r *http.Request) error {
	t, err := s.ownTemplate(r)
	if err != nil {
		return err
	}
	all := []map[string]any{}
	for _, tag := range slices.Sorted(maps.Keys(t.Tags)) {
		all = append(all, map[string]any{"tag": tag, "buildID": t.Tags[tag].Build, "createdAt": t.Tags[tag].At})
	}
	return httpjson.Write(w, http.StatusOK, all)
}

func (s *Server) assignTags(w http.ResponseWriter, r *http.Request) error {
	var request struct {
		Target string   `json:"target"`
		Tags   []string `json:"tags"`
	}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	var buildID string
	err := s.changeTemplates(teamOf(r), func(h *holdings) error {
		t, v, err := h.tagged(teamOf(r), request.Target)
		if err != nil {
			return err
		}
		buildID = v.ID
		t.assign(v, request.Tags)
		return checkNames(t.ID, request.Tags)
	})
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusCreated, map[string]any{"buildID": buildID, "tags": orEmpty(request.Tags)})
}

func (s *Server) removeTags(w http.ResponseWriter, r *http.Request) error {
	var request struct {
		Name string   `json:"name"`
		Tags []string `json:"tags"`
	}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	return noContent(w, s.changeTemplates(teamOf(r), func(h *holdings) error {
		t, err := h.template(teamOf(r), request.Name)
		if err != nil {
			return err
		}
		maps.DeleteFunc(t.Tags, func(tag string, _ assignment) bool { return slices.Contains(request.Tags, tag) })
		return nil
	}))
}

type snapshotInfo struct {
	SnapshotID string   `json:"snapshotID"`
	Names      []string `json:"names"`
}

func (t *template) asSnapshot(team, tag string) snapshotInfo {
	names := t.names(team+"/", ":"+tag)
	return snapshotInfo{append(names, t.ID+":"+tag)[0], names}
}

func (s *Server) snapshot(w http.ResponseWriter, r *http.Request, o owned) error {
	var request struct {
		Name   string `json:"name"`
		Memory *bool  `json:"memory"`
	}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	info, err := s.makeSnapshot(r.Context(), o, request.Name, isFalse(request.Memory))
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusCreated, info)
}

func (s *Server) makeSnapshot(ctx context.Context, o owned, asked string, filesOnly bool) (info snapshotInfo, _ error) {
	name, tag := splitName(o.Team, asked)
	v := newVersion(building, []string{cmp.Or(tag, defaultTag)})
	v.Source, v.Sandbox, v.Limits, v.Node = source{storedPrefix + saved.NewID(), true}, o.ID, o.Asked, s.self()
	if err := checkNames(cmp.Or(name, o.ID), v.Tags); err != nil {
		return info, err
	}
	if s.Cluster != nil && len(o.Volumes) > 0 { // other nodes would start it without them
		return info, notImplemented("a snapshot of a sandbox with volumes, on a cluster").WithHint("Fork it, or take the snapshot of a sandbox without volumes.")
	}
	release, err := s.reserve(ctx, api.Resources{Snapshots: 1})
	if err != nil {
		return info, err
	}
	// It is on record first, so that a killed daemon leaves no snapshot that no one owns.
	var t *template
	err = s.changeTemplates(o.Team, func(h *holdings) (err error) {
		t, err = h.addVersion(o.Team, name, v)
		return err
	})
	if release(); err != nil {
		return info, err
	}
	_, failure := s.Sandboxes.Snapshot(ctx, o.ID, api.SnapshotRequest{Name: v.Source.Name, FilesOnly: filesOnly})
	failure = s.share(ctx, v.Source, o.ImageDigest, failure)
	err = s.changeTemplates(o.Team, func(h *holdings) error {
		h.finish(o.Team, t.ID, v, "", failure)
		return nil
	})
	if err := cmp.Or(failure, err); err != nil {
		return info, err
	}
	audit.Subject(ctx, t.ID)
	return t.asSnapshot(o.Team, v.Tags[0]), nil
}

func (s *Server) listSnapshots(w http.ResponseWriter, r *http.Request) error {
	q := readQuery(r, "sandboxID", "name", "limit", "nextToken")
	name, wantedTag := splitName(teamOf(r), q.text("name"))
	var found []placed[snapshotInfo]
	for _, t := range s.catalog.of(teamOf(r)).Templates {
		if !t.Snapshot || name != "" && name != t.Name && name != t.ID {
			continue
		}
		for tag, assigned := range t.Tags {
			v := t.build(assigned.Build)
			if cmp.Or(wantedTag, tag) == tag && cmp.Or(q.text("sandboxID"), v.Sandbox) == v.Sandbox {
				found = append(found, place(v.CreatedAt, v.ID+tag, t.asSnapshot(teamOf(r), tag)))
			}
		}
	}
	return writePage(w, q, found)
}
