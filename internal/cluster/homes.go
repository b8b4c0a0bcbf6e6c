package cluster

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/paddock-sandbox/paddock/internal/bucket"
)

const homePrefix = "volumes/"

// VolumeHome says where a team's volumes are. They are all on one node, since any sandbox may mount several.
// As with a sandbox, they change hands only while they are in the bucket, and their node must end that before it uses them.
type VolumeHome struct {
	// Node is empty while they wait for one.
	Node string `json:"node,omitempty"`
	// Shelf is set while they are in the bucket, and is where.
	Shelf  string                  `json:"shelf,omitempty"`
	Packed map[string]PackedVolume `json:"packed,omitempty"`
}

// PackedVolume is one volume in the bucket.
type PackedVolume struct {
	Stream bucket.Stream `json:"stream"`
	SHA256 string        `json:"sha256"`
}

// Homes is a member's copy of all teams' VolumeHome.
type Homes struct {
	member *Member
	mu     sync.Mutex
	byTeam map[string]VolumeHome
}

// FollowHomes returns a copy that is kept from the next CatchUp on.
func (m *Member) FollowHomes() *Homes {
	h := &Homes{member: m, byTeam: map[string]VolumeHome{}}
	m.Follow(homePrefix, func(_ context.Context, team string, value []byte) error {
		var home VolumeHome
		err := json.Unmarshal(value, &home)
		h.mu.Lock()
		defer h.mu.Unlock()
		h.byTeam[team] = home
		return err
	})
	return h
}

// Of is zero for a team that has never had a volume.
func (h *Homes) Of(team string) VolumeHome {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.byTeam[team]
}

// On returns the teams whose volumes are a node's.
func (h *Homes) On(node string) (teams []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for team, home := range h.byTeam {
		if home.Node == node {
			teams = append(teams, team)
		}
	}
	return teams
}

// Change edits the cluster's own record, as Member.Change does, and returns what that then is.
func (h *Homes) Change(ctx context.Context, team string, edit func(*VolumeHome)) (home VolumeHome, _ error) {
	err := h.member.Change(ctx, homePrefix+team, func(old []byte) ([]byte, error) {
		if old != nil {
			if err := json.Unmarshal(old, &home); err != nil {
				return nil, err
			}
		}
		edit(&home)
		return json.Marshal(home)
	})
	return home, err
}
