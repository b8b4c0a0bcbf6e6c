package schedule

import (
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

func at(t *testing.T, text string) time.Time {
	t.Helper()
	moment, err := time.Parse("2006-01-02T15:04Z07:00", text)
	if err != nil {
		t.Fatal(err)
	}
	return moment
}

func TestFiringTimes(t *testing.T) {
	// The first time of each row is the start, and the others are the firings after it.
	for name, c := range map[string]struct{ cron, zone, times string }{
		"weekdays":           {"30 9 * * mon-fri", "Asia/Kolkata", "2026-01-02T09:30+05:30 2026-01-05T09:30+05:30"},
		"either day":         {"0 0 13 * fri", "UTC", "2026-01-08T00:00Z 2026-01-09T00:00Z 2026-01-13T00:00Z 2026-01-16T00:00Z"},
		"gap":                {"30 2 * * *", "America/New_York", "2026-03-07T02:30-05:00 2026-03-08T03:00-04:00 2026-03-09T02:30-04:00"},
		"several in a gap":   {"0,30 2,3 * * *", "America/New_York", "2026-03-08T01:00-05:00 2026-03-08T03:00-04:00 2026-03-08T03:30-04:00"},
		"gap at midnight":    {"@daily", "America/Santiago", "2026-09-05T00:00-04:00 2026-09-06T01:00-03:00 2026-09-07T00:00-03:00"},
		"gap of 30 minutes":  {"15 2 * * *", "Australia/Lord_Howe", "2026-10-03T02:15+10:30 2026-10-04T02:30+11:00 2026-10-05T02:15+11:00"},
		"repeat":             {"30 1 * * *", "America/New_York", "2026-10-31T01:30-04:00 2026-11-01T01:30-04:00 2026-11-02T01:30-05:00"},
		"start in a repeat":  {"30 1 * * *", "America/New_York", "2026-11-01T01:10-05:00 2026-11-02T01:30-05:00"},
		"hourly in a gap":    {"30 * * * *", "Europe/Paris", "2026-03-29T01:30+01:00 2026-03-29T03:30+02:00"},
		"hourly in a repeat": {"30 * * * *", "Europe/Paris", "2026-10-25T01:30+02:00 2026-10-25T02:30+02:00 2026-10-25T02:30+01:00 2026-10-25T03:30+01:00"},
		"leap days":          {"0 0 29 2 *", "Europe/Paris", "2096-02-29T00:00+01:00 2104-02-29T00:00+01:00"},
		"a leap year's end":  {"0 12 * * *", "Europe/Paris", "2040-12-30T12:00+01:00 2040-12-31T12:00+01:00 2041-01-01T12:00+01:00"},
	} {
		times, err := parseTimetable(c.cron, c.zone)
		if err != nil {
			t.Fatal(err)
		}
		moments := strings.Fields(c.times)
		for i, want := range moments[1:] {
			if got := times.next(at(t, moments[i])); !got.Equal(at(t, want)) {
				t.Errorf("%s: after %s comes %s, want %s", name, moments[i], got.In(times.zone), want)
			}
		}
	}
}

func TestBadTimetables(t *testing.T) {
	for _, c := range [][2]string{
		{"", "UTC"}, {"* * * *", "UTC"}, {"* * * * * *", "UTC"}, {"61 * * * *", "UTC"}, {"*/0 * * * *", "UTC"}, {"@every 1s", "UTC"},
		{"@reboot", "UTC"}, {"@triggered", "UTC"}, {"TZ=Asia/Tokyo @daily", "UTC"},
		{"@daily", "Mars/Olympus"}, {"@daily", "Local"}, {"@daily", "../../etc/passwd"},
	} {
		if _, err := parseTimetable(c[0], c[1]); !api.IsKind(err, api.Invalid) {
			t.Errorf("%q: got %v", c, err)
		}
	}
}
