package schedule

import (
	"strings"
	"time"
	_ "time/tzdata" // a small host may have no zone files

	cron "github.com/netresearch/go-cron"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	// searchYears reaches any date that can recur, such as 29 February across a century's end.
	searchYears = 9
	everyHour   = 1<<24 - 1
	cronHint    = "Give minute, hour, day of month, month and day of week, in quotes, as in '30 9 * * mon-fri'; " +
		"or @hourly, @daily, @weekly, @monthly or @yearly."
)

// As in crontab(5), a day matches if either of two restricted day fields does.
var parser = cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor | cron.DowOrDom).
	WithMaxSearchYears(searchYears)

// timetable is a cron expression in a time zone. The library only ever sees
// readings of the wall clock, dressed as UTC; changes of the clock are handled here.
type timetable struct {
	spec *cron.SpecSchedule
	zone *time.Location
}

func parseTimetable(expression, zoneName string) (timetable, error) {
	zone, err := time.LoadLocation(zoneName)
	if err != nil || zoneName == "Local" {
		return timetable{}, api.Errorf(api.Invalid, "there is no time zone %q", zoneName).
			WithHint("Use a name such as Europe/Paris, America/New_York or UTC.")
	}
	if strings.Contains(expression, "TZ=") {
		return timetable{}, api.Errorf(api.Invalid, "a cron expression cannot name a time zone").WithHint("Give it with --tz.")
	}
	parsed, err := parser.Parse(strings.TrimSpace(expression))
	if err != nil {
		return timetable{}, api.Errorf(api.Invalid, "%q is not a cron expression: %w", expression, err).WithHint(cronHint)
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return timetable{}, api.Errorf(api.Invalid, "%q names no time of day", expression).
			WithHint("For every five minutes, write '*/5 * * * *'.")
	}
	return timetable{spec, zone}, nil
}

// next returns the first firing after a moment, or zero if there is none.
//
// An expression that names certain hours fires once at each time that it names:
// when the clock jumps over the time, at the jump; when the clock shows it twice,
// the first time. One that runs in every hour just follows the clock.
func (t timetable) next(after time.Time) time.Time {
	namesHours := t.spec.Hour&everyHour != everyHour
	for from := after.Truncate(time.Second).Add(time.Second).UTC(); ; {
		offset := t.offset(from)
		reading := t.spec.Next(from.Add(offset - time.Second))
		if reading.IsZero() {
			return reading
		}
		firing := reading.Add(-offset)
		began, ends := t.period(from)
		switch {
		case !ends.IsZero() && !firing.Before(ends):
			if namesHours && reading.Before(ends.Add(t.offset(ends))) {
				return ends
			}
			from = ends
		case namesHours && !began.IsZero() && reading.Before(began.Add(t.offset(began.Add(-time.Second)))):
			from = firing.Add(time.Second)
		default:
			return firing
		}
	}
}

func (t timetable) offset(at time.Time) time.Duration {
	_, seconds := at.In(t.zone).Zone()
	return time.Duration(seconds) * time.Second
}

// period bounds a stretch of time around at in which the clock is not changed.
func (t timetable) period(at time.Time) (began, ends time.Time) {
	began, ends = at.In(t.zone).ZoneBounds()
	if !ends.IsZero() && !ends.After(at) {
		ends = at.Add(time.Hour) // package time ends a leap year's last period a day early
	}
	return began.UTC(), ends.UTC()
}
