package schedule

import (
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

func FuzzTimetable(f *testing.F) {
	f.Add("30 2 * * mon-fri", uint8(1), uint32(1774746000))
	f.Add("*/7 * 29 2 *", uint8(2), uint32(0))
	f.Add("@yearly", uint8(3), uint32(1<<32-1))
	zones := []string{"UTC", "Europe/Paris", "Australia/Lord_Howe", "Pacific/Apia"}
	f.Fuzz(func(t *testing.T, expression string, zone uint8, seconds uint32) {
		table, err := parseTimetable(expression, zones[int(zone)%len(zones)])
		if err != nil {
			if !api.IsKind(err, api.Invalid) {
				t.Fatalf("got %v", err)
			}
			return
		}
		now := time.Unix(int64(seconds), 0)
		next := table.next(now)
		if !next.IsZero() && (!next.After(now) || !table.next(next.Add(-time.Second)).Equal(next)) {
			t.Fatalf("after %s comes %s, and a second before that %s", now, next, table.next(next.Add(-time.Second)))
		}
	})
}
