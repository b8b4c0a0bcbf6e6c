package meter

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/cost"
	"github.com/paddock-sandbox/paddock/internal/store"
)

const maxGroupings = 16

func usageOf(s store.Span) api.Usage {
	u := api.Usage{
		CPUSeconds: s.CPUSeconds, MemoryGiBHours: s.MemoryGiBHours, PeakMemoryBytes: s.PeakMemoryBytes, DiskGiBHours: s.DiskGiBHours,
		PeakDiskBytes: s.PeakDiskBytes, SentBytes: s.SentBytes, ReceivedBytes: s.ReceivedBytes, Charge: s.Charge,
	}
	switch s.State {
	case api.Starting:
		u.StartingSeconds = s.Seconds
	case api.Running:
		u.RunningSeconds = s.Seconds
	case api.Frozen:
		u.FrozenSeconds = s.Seconds
	case api.Stopped, api.Crashed:
		u.StoppedSeconds = s.Seconds
	default:
		u.PausedSeconds = s.Seconds
	}
	if hours := s.Seconds / 3600; awake(s.State) {
		u.AllocatedCPUHours, u.AllocatedMemoryGiBHours = s.CPUs*hours, float64(s.MemoryBytes)/gib*hours
	}
	return u
}

// group is a row of a report, while it is being summed.
type group struct {
	api.UsageRow
	seen map[string]bool
}

func (g *group) add(s store.Span) {
	if !g.seen[s.ID] {
		g.seen[s.ID] = true
		g.Sandboxes++
	}
	u := usageOf(s)
	g.StartingSeconds += u.StartingSeconds
	g.RunningSeconds += u.RunningSeconds
	g.FrozenSeconds += u.FrozenSeconds
	g.PausedSeconds += u.PausedSeconds
	g.StoppedSeconds += u.StoppedSeconds
	g.CPUSeconds += u.CPUSeconds
	g.MemoryGiBHours += u.MemoryGiBHours
	g.AllocatedCPUHours += u.AllocatedCPUHours
	g.AllocatedMemoryGiBHours += u.AllocatedMemoryGiBHours
	g.DiskGiBHours += u.DiskGiBHours
	g.SentBytes += u.SentBytes
	g.ReceivedBytes += u.ReceivedBytes
	g.Charge += u.Charge
	g.PeakMemoryBytes, g.PeakDiskBytes = max(g.PeakMemoryBytes, u.PeakMemoryBytes), max(g.PeakDiskBytes, u.PeakDiskBytes)
}

func checkGrouping(by []string) error {
	if len(by) > maxGroupings {
		return api.Errorf(api.Invalid, "usage can be grouped by at most %d things at once", maxGroupings)
	}
	for i, word := range by {
		key, isLabel := strings.CutPrefix(word, api.ByLabel)
		if !slices.Contains([]string{api.BySandbox, api.ByTeam, api.ByDay}, word) && (!isLabel || key == "") {
			return api.Errorf(api.Invalid, "usage cannot be grouped by %.60q", word).WithHint("Choose from sandbox, team, day and label:KEY.")
		}
		if slices.Contains(by[:i], word) {
			return api.Errorf(api.Invalid, "usage is grouped by %.60q twice", word)
		}
	}
	return nil
}

// rowOf returns the empty row that a span belongs in, and what it sorts by.
func rowOf(s store.Span, by []string) (row api.UsageRow, key []string) {
	for _, word := range by {
		switch word {
		case api.BySandbox:
			row.Sandbox, row.Name, row.Team = s.ID, s.Name, s.Team
			key = append(key, s.ID)
		case api.ByTeam:
			row.Team = s.Team
			key = append(key, s.Team)
		case api.ByDay:
			row.Day = s.Began.Format(time.DateOnly)
			key = append(key, row.Day)
		default:
			label := strings.TrimPrefix(word, api.ByLabel)
			if value := s.Labels[label]; value != "" {
				if row.Labels == nil {
					row.Labels = map[string]string{}
				}
				row.Labels[label] = value
			}
			key = append(key, s.Labels[label])
		}
	}
	if row.Sandbox != "" {
		row.Labels = s.Labels
	}
	return row, key
}

// Report sums the usage that query chooses, up to this moment. Sandboxes come oldest first.
func (m *Meter) Report(ctx context.Context, query api.UsageQuery) (api.UsageReport, error) {
	if len(query.By) == 0 {
		query.By = []string{api.BySandbox}
	}
	report := api.UsageReport{By: query.By, Rows: []api.UsageRow{}, Priced: m.rates != Rates{}, Rates: api.Rates(m.rates)}
	if err := checkGrouping(query.By); err != nil {
		return report, err
	}
	type sorted struct {
		group
		key []string
	}
	var groups []*sorted
	byKey, firstSeen, total := map[string]*sorted{}, map[string]string{}, group{seen: map[string]bool{}}
	err := m.eachSpan(ctx, query, func(s store.Span) {
		row, key := rowOf(s, query.By)
		if at := slices.Index(query.By, api.BySandbox); at >= 0 {
			if firstSeen[s.ID] == "" {
				firstSeen[s.ID] = s.Began.Format("20060102150405.000000000") + s.ID
			}
			key[at] = firstSeen[s.ID]
		}
		// No label can hold this byte: labels arrive as JSON, and so are UTF-8.
		name := strings.Join(key, "\xff")
		if byKey[name] == nil {
			byKey[name] = &sorted{group{row, map[string]bool{}}, key}
			groups = append(groups, byKey[name])
		}
		byKey[name].add(s)
		total.add(s)
	})
	if err != nil {
		return report, err
	}
	slices.SortFunc(groups, func(a, b *sorted) int { return slices.Compare(a.key, b.key) })
	for _, g := range groups {
		report.Rows = append(report.Rows, g.UsageRow)
	}
	report.Total = total.UsageRow
	m.KeepBudgets(ctx)
	for _, budget := range m.allBudgets() {
		if cmp.Or(query.Team, budget.Team) == budget.Team {
			report.Budgets = append(report.Budgets, budget)
		}
	}
	return report, nil
}

// Work returns the usage that query chooses, up to this moment, for pricing.
// A check's sandboxes are no one's work, and count only if asked for by name.
func (m *Meter) Work(ctx context.Context, query api.UsageQuery) ([]cost.Sandbox, error) {
	var all []cost.Sandbox
	index := map[string]int{}
	err := m.eachSpan(ctx, query, func(s store.Span) {
		if s.Labels[api.CheckLabel] != "" && s.Team == "" && query.Sandbox == "" {
			return
		}
		if _, known := index[s.ID]; !known {
			index[s.ID], all = len(all), append(all, cost.Sandbox{})
		}
		sandbox := &all[index[s.ID]]
		sandbox.VCPUs, sandbox.GiB = s.AskedCPUs, float64(s.AskedMemoryBytes)/gib
		sandbox.Timeout = time.Duration(s.TimeoutMS) * time.Millisecond
		sandbox.DiskGiBHours += s.DiskGiBHours
		if s.State == api.Running && s.Seconds > 0 {
			sandbox.Runs = append(sandbox.Runs, cost.Run{
				Began: s.Began, Length: seconds(s.Seconds), Quiet: seconds(s.QuietSeconds),
				CPUHours: s.CPUSeconds / 3600, GiBHours: s.MemoryGiBHours, PeakGiB: float64(s.PeakMemoryBytes) / gib,
			})
		}
	})
	return all, err
}

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }

func (m *Meter) eachSpan(ctx context.Context, query api.UsageQuery, visit func(store.Span)) error {
	query.Since = query.Since.Truncate(day)
	if !query.Until.IsZero() {
		query.Until = query.Until.Add(day - time.Nanosecond).Truncate(day)
	}
	wanted := func(s Status) bool {
		return cmp.Or(query.Team, s.Team) == s.Team && (query.Sandbox == "" || query.Sandbox == s.ID || query.Sandbox == s.Name)
	}
	m.freshenDisks(wanted)
	warn("storing usage", m.flush(context.WithoutCancel(ctx), wanted)) // a full disk must not hide what is stored
	return m.store.EachSpan(ctx, query, visit)
}
