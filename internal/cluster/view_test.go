package cluster

import (
	"fmt"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
)

func node(id string, state api.MemberState, freeGiB int64, templates ...string) api.Member {
	return api.Member{ID: id, Role: api.RoleNode, State: state, Load: api.MemberLoad{MemoryBytes: 100 << 30, FreeBytes: freeGiB << 30, Templates: templates}}
}

func TestPlacementPrefersRoomAndThenTheTemplate(t *testing.T) {
	const ready = api.MemberReady
	for why, nodes := range map[string][]api.Member{
		"it has more room":             {node("other", ready, 40), node("chosen", ready, 60)},
		"it has the template":          {node("other", ready, 90), node("chosen", ready, 50, "t")},
		"the other is nearly full":     {node("other", ready, 5, "t"), node("chosen", ready, 15)},
		"it has far more room":         {node("other", ready, 20, "t"), node("chosen", ready, 95)},
		"the others are leaving":       {node("a", api.MemberDraining, 99, "t"), node("b", api.MemberLost, 99, "t"), node("chosen", ready, 1)},
		"a replica runs no sandboxes":  {{ID: "other", Role: api.RoleReplica, State: ready}, node("chosen", ready, 0)},
		"it is the one of many with t": append(many(1000), node("chosen", ready, 50, "t")),
	} {
		if got := NewView(nodes).Place("unknown", "t"); got == nil || got.ID != "chosen" {
			t.Errorf("got %v, though %s", got, why)
		}
	}
	if got := NewView([]api.Member{node("a", api.MemberDrained, 99)}).Place(); got != nil {
		t.Errorf("got %v", got)
	}
}

func many(count int) (nodes []api.Member) {
	for i := range count {
		nodes = append(nodes, node(fmt.Sprint("n", i), api.MemberReady, 60))
	}
	return nodes
}

func TestABurstIsSpreadBeforeNodesReport(t *testing.T) {
	view, placed := NewView(many(3)), map[string]int{}
	for range 30 {
		placed[view.Place().ID]++
	}
	if placed["n0"] != 10 || placed["n1"] != 10 {
		t.Errorf("got %v", placed)
	}
}

func TestOneNodesLeavingMovesOnlyItsOwnKeys(t *testing.T) {
	all, fewer, homes := NewView(many(10)), NewView(many(9)), map[string]bool{}
	for i := range 1000 {
		key := fmt.Sprint("team", i)
		home := all.Home(key).ID
		if homes[home] = true; home != "n9" && fewer.Home(key).ID != home {
			t.Fatalf("%s moved", key)
		}
	}
	if len(homes) != 10 {
		t.Errorf("only %v have keys", homes)
	}
}
