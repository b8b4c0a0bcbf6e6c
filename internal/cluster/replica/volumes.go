//go:build linux

package replica

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/cluster"
	"github.com/paddock-sandbox/paddock/internal/e2b"
)

// volumes knows whose each volume is, and on which node.
type volumes struct {
	homes *cluster.Homes

	mu     sync.Mutex
	byTeam map[string][]string
	teamOf map[string]string
}

func followVolumes(member *cluster.Member) *volumes {
	v := &volumes{homes: member.FollowHomes(), byTeam: map[string][]string{}, teamOf: map[string]string{}}
	e2b.FollowVolumes(member.Follow, func(team string, ids []string) {
		v.mu.Lock()
		defer v.mu.Unlock()
		for _, id := range v.byTeam[team] {
			delete(v.teamOf, id)
		}
		for _, id := range ids {
			v.teamOf[id] = team
		}
		v.byTeam[team] = ids
	})
	return v
}

func (v *volumes) of(team string) []string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.byTeam[team]
}

func (v *volumes) owner(id string) string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.teamOf[id]
}

var errVolumesAway = errors.New("the node that has the team's volumes is away")

// homeOfVolumes returns the node that has a team's volumes, or is to fetch them.
func (r *Replica) homeOfVolumes(ctx context.Context, team string) (*api.Member, error) {
	_ = r.CatchUp(ctx) // in an outage they stay where they are
	view, home := r.view.Load(), r.volumes.homes.Of(team)
	if node := view.Node(home.Node); node != nil && node.State != api.MemberLost {
		return node, nil
	}
	if home.Node == "" || home.Shelf != "" || len(r.volumes.of(team)) == 0 {
		return view.Home(team), nil
	}
	members, err := r.Members(ctx)
	if err != nil || slices.ContainsFunc(members, func(m api.Member) bool { return m.ID == home.Node && m.State != api.MemberLost }) {
		return nil, err // it has come since the view was read
	}
	return nil, api.Errorf(api.Unavailable, "%w", errVolumesAway).WithHint("They come back if it does. To go on without them, destroy them all.")
}

// serveVolumes makes or destroys a volume. One whose node is away is only struck from the team's list.
func (r *Replica) serveVolumes(w http.ResponseWriter, request *http.Request) {
	t := &trip{Replica: r, volumesOf: teamOf(request), choose: (*cluster.View).Any}
	t.forward(w, request, func(err error) {
		if errors.Is(err, errVolumesAway) && request.Method == http.MethodDelete {
			t.volumesOf = ""
			t.forward(w, request, failAPI(w))
		} else {
			failAPI(w)(err)
		}
	})
}

// serveContent leaves the token to the node. Any refuses the call for a volume that does not exist.
func (r *Replica) serveContent(w http.ResponseWriter, request *http.Request) {
	id := request.PathValue("volume")
	if r.volumes.owner(id) == "" {
		_ = r.CatchUp(request.Context())
	}
	(&trip{Replica: r, volumesOf: r.volumes.owner(id), choose: (*cluster.View).Any}).forward(w, request, failAPI(w))
}
