//go:build linux

package adapter

import (
	"net/http/httptest"
	"testing"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/team"
)

func TestATeamsCallsHoldOnlySoMuch(t *testing.T) {
	held := &holdings{byTeam: map[string]int{}}
	callOf := func(name string) *Call {
		var caller team.Caller
		caller.Name = name
		return &Call{Context: team.With(t.Context(), caller), W: httptest.NewRecorder(), holdings: held, held: new(int)}
	}
	var last *Call
	for range maxHeldByTeam / MaxHeld {
		last = callOf("red")
		copied := *last // as one that follows a log is
		for _, size := range []int{1, MaxHeld, 2, MaxHeld} {
			if err := copied.Hold(size); err != nil {
				t.Fatal(err)
			}
		}
	}
	if err := callOf("red").Hold(1); !api.IsKind(err, api.Exhausted) {
		t.Errorf("past the bound: %v", err)
	}
	if err := callOf("blue").Hold(MaxHeld); err != nil {
		t.Errorf("another team: %v", err)
	}
	Vendor{}.answer(last, func(*Call) (any, error) { return nil, nil })
	if err := callOf("red").Hold(MaxHeld); err != nil {
		t.Errorf("after a call was answered: %v", err)
	}
}
