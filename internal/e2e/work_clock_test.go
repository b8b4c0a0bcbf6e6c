//go:build linux && work

package e2e

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

func TestWorkTheClockIsRightAfterAMinuteAway(t *testing.T) {
	everywhere(t, func(t *testing.T, e *Env) {
		if !tierHas(e, api.CanKeepMemory) {
			t.Skip("the tier keeps no memory, and has the host's clock")
		}
		id := e.Create("--allow", "a.example.com")
		e.Must("snapshot", id, "old")
		e.Must("pause", id)
		time.Sleep(time.Minute)
		e.Lab().HTTPS("a.example.com", nil)
		for _, late := range []string{id, e.Create("--image", "old", "--allow", "a.example.com")} {
			early := time.Now().Add(-time.Second)
			millis, err := strconv.ParseInt(strings.TrimSpace(e.Must("exec", late, "--", "date", "+%s%3N")), 10, 64)
			if inside := time.UnixMilli(millis); err != nil || inside.Before(early) || inside.After(time.Now().Add(time.Second)) {
				t.Errorf("at %v, the guest's clock says %v (%v)", early.Add(time.Second), inside, err)
			}
			mustWork(e, late, "curl -fsS https://a.example.com").WantStdout("hello from a.example.com\n")
		}
	})
}
