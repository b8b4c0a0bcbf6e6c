//go:build linux

package e2b

import (
	"errors"
	"net/http"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/audit"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
	"github.com/paddock-sandbox/paddock/internal/saved"
)

type volume struct {
	ID    string `json:"volumeID"`
	Name  string `json:"name"`
	Token string `json:"token,omitempty"`
}

// stored is the volume's name among the daemon's.
func (v *volume) stored() string { return storedPrefix + v.ID }

// VolumePrefix begins the daemon's names for the teams' volumes.
const VolumePrefix = storedPrefix

// VolumesOf returns the daemon's names for a team's volumes.
func (s *Server) VolumesOf(team string) (names []string) {
	for _, v := range s.catalog.of(team).Volumes {
		names = append(names, v.stored())
	}
	return names
}

type volumeMount struct {
	Name string `json:"name"`
	Path string `json:"path"`
}

func (s *Server) volumeRoutes() map[string]handler {
	return map[string]handler{
		"POST /volumes":            s.createVolume,
		"GET /volumes":             s.listVolumes,
		"GET /volumes/{volume}":    s.inspectVolume,
		"DELETE /volumes/{volume}": s.removeVolume,
	}
}

func (h *holdings) volume(ref string) (*volume, error) {
	if found := first(h.Volumes, func(v *volume) bool { return v.ID == ref || v.Name == ref }); found != nil {
		return found, nil
	}
	return nil, api.Errorf(api.NotFound, "volume %.130q was not found", ref)
}

func (s *Server) createVolume(w http.ResponseWriter, r *http.Request) error {
	var request struct {
		Name string `json:"name"`
	}
	if err := readJSON(w, r, &request); err != nil {
		return err
	}
	if !namePattern.MatchString(request.Name) {
		return api.Errorf(api.Invalid, "a volume's name has up to 128 letters, digits, dashes and underscores")
	}
	release, err := s.reserve(r.Context(), api.Resources{Volumes: 1})
	if err != nil {
		return err
	}
	defer release()
	made, stored := &volume{ID: saved.NewID(), Name: request.Name, Token: newToken()}, false
	err = s.catalog.change(teamOf(r), func(h *holdings) error {
		if _, err := h.volume(made.Name); err == nil {
			return api.Errorf(api.Conflict, "there is already a volume named %s", made.Name)
		}
		_, err := s.Sandboxes.Volumes.Create(api.CreateVolumeRequest{Name: made.stored()})
		h.Volumes, stored = append(h.Volumes, made), err == nil
		return err
	})
	if err != nil && stored {
		err = errors.Join(err, s.Sandboxes.Volumes.Remove(made.stored()))
	}
	if err != nil {
		return err
	}
	audit.Subject(r.Context(), made.Name)
	audit.Subject(r.Context(), made.ID)
	return httpjson.Write(w, http.StatusCreated, made)
}

func (s *Server) listVolumes(w http.ResponseWriter, r *http.Request) error {
	all := []volume{}
	for _, v := range s.catalog.of(teamOf(r)).Volumes {
		all = append(all, volume{ID: v.ID, Name: v.Name})
	}
	return httpjson.Write(w, http.StatusOK, all)
}

func (s *Server) inspectVolume(w http.ResponseWriter, r *http.Request) error {
	v, err := s.catalog.of(teamOf(r)).volume(r.PathValue("volume"))
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, v)
}

func (s *Server) removeVolume(w http.ResponseWriter, r *http.Request) error {
	v, err := s.catalog.of(teamOf(r)).volume(r.PathValue("volume"))
	if err == nil {
		err = s.checkUnmountedElsewhere(r.Context(), v)
	}
	if err != nil {
		return err
	}
	switch err := s.Sandboxes.Volumes.Remove(v.stored()); {
	case api.IsKind(err, api.Conflict):
		return api.Errorf(api.Conflict, "volume %s is mounted in a sandbox or a snapshot", v.Name).WithHint("Remove that first.")
	case err != nil && !api.IsKind(err, api.NotFound):
		return err
	}
	return noContent(w, s.catalog.change(teamOf(r), func(h *holdings) error {
		v, err := h.volume(v.ID)
		h.Volumes = without(h.Volumes, v)
		return err
	}))
}

func (s *Server) resolveMounts(team string, asked []volumeMount) (mounts []api.VolumeMount, _ error) {
	for _, mount := range asked {
		v, err := s.catalog.of(team).volume(mount.Name)
		if err != nil {
			return nil, err
		}
		mounts = append(mounts, api.VolumeMount{Name: v.stored(), Target: api.Text(mount.Path)})
	}
	return mounts, nil
}

func (s *Server) mountsOf(o owned) []volumeMount {
	mounts := []volumeMount{}
	for _, mount := range o.Volumes {
		if v := first(s.catalog.of(o.Team).Volumes, func(v *volume) bool { return v.stored() == mount.Name }); v != nil {
			mounts = append(mounts, volumeMount{v.Name, string(mount.Target)})
		}
	}
	return mounts
}
