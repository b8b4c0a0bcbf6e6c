//go:build linux

package sandbox

import (
	"path"
	"slices"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/driver"
)

const maxVolumes = 16

func (m *Manager) volumeUsers() map[string][]string {
	users := map[string][]string{}
	for user, rec := range m.records() {
		for _, mount := range rec.Volumes {
			if !slices.Contains(users[mount.Name], user) {
				users[mount.Name] = append(users[mount.Name], user)
			}
		}
	}
	return users
}

// resolveVolumes checks the mounts that a request asks for, and cleans their paths.
func (m *Manager) resolveVolumes(request api.CreateRequest) ([]api.VolumeMount, error) {
	if len(request.Volumes) > maxVolumes {
		return nil, api.Errorf(api.Invalid, "%d volumes are too many: the limit is %d", len(request.Volumes), maxVolumes)
	}
	var taken []string
	for _, share := range request.Shares {
		taken = append(taken, path.Clean(string(share.Target)))
	}
	mounts := slices.Clone(request.Volumes)
	for i, mount := range mounts {
		target := path.Clean(string(mount.Target))
		if _, _, err := m.Volumes.Locate(mount.Name); err != nil {
			return nil, err
		}
		if err := checkTarget(target); err != nil {
			return nil, err
		}
		if target == api.WorkspaceDir && request.Workspace != nil {
			return nil, api.Errorf(api.Invalid, "volume %s would hide the workspace", mount.Name).
				WithHint("Put it elsewhere, or add --no-workspace.")
		}
		// A guest could put a link in the way of a mount that lies inside a volume.
		for _, other := range taken {
			if within(other, target) || within(target, other) {
				return nil, api.Errorf(api.Invalid, "volume %s at %s overlaps the volume or share at %s", mount.Name, target, other).
					WithHint("Give each a folder of its own.")
			}
		}
		mounts[i].Target, taken = api.Text(target), append(taken, target)
	}
	return mounts, nil
}

// addVolumes gives a driver the sandbox's volumes, as shares with caps of their own.
func (m *Manager) addVolumes(spec *driver.Spec, rec record) error {
	spec.Shares, spec.VolumeBytes = slices.Clone(spec.Shares), map[int]int64{}
	for _, mount := range rec.Volumes {
		dir, size, err := m.Volumes.Locate(mount.Name)
		if err != nil {
			return err
		}
		spec.VolumeBytes[len(spec.Shares)] = size
		spec.Shares = append(spec.Shares, api.Share{Source: api.Text(dir), Target: mount.Target, Writable: !mount.ReadOnly})
	}
	return nil
}
