package store

import (
	"context"
	"encoding/json"
	"math"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// usagePage is how many rows are read at a time, so that a long report holds up no write.
const usagePage = 2000

// Metered names a sandbox in reports, also after its removal.
type Metered struct {
	ID, Name, Team string
	Labels         map[string]string
}

// Size is a sandbox's limits, as far as they bear on a price.
type Size struct {
	CPUs, AskedCPUs               float64
	MemoryBytes, AskedMemoryBytes int64
	TimeoutMS                     int64
}

// Span is one sandbox's stay in one state, within one day.
type Span struct {
	Metered
	Size
	Began, Ended time.Time
	State        api.State
	// QuietSeconds is the idle time at its end, before the sandbox was frozen.
	Seconds, QuietSeconds                            float64
	CPUSeconds, MemoryGiBHours, DiskGiBHours, Charge float64
	PeakMemoryBytes, PeakDiskBytes                   int64
	SentBytes, ReceivedBytes                         int64
	// Resume is the meter's own note for the next daemon.
	Resume string
}

const spanColumns = `sandbox, began_at, ended_at, team, state, seconds, quiet_seconds, cpu_seconds, memory_gib_hours,
	disk_gib_hours, charge, peak_memory_bytes, peak_disk_bytes, sent_bytes, received_bytes,
	cpus, memory_bytes, asked_cpus, asked_memory_bytes, timeout_ms, resume`

// PutSpans records all of the spans or none. Each replaces its earlier totals, so a repeat counts nothing twice.
func (s *Store) PutSpans(ctx context.Context, spans []Span) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it does nothing after Commit
	name, err := tx.PrepareContext(ctx, `INSERT INTO usage_sandboxes (id, name, labels) VALUES ($1, $2, $3) ON CONFLICT (id) DO NOTHING`)
	if err != nil {
		return err
	}
	defer name.Close()
	put, err := tx.PrepareContext(ctx, `
		INSERT INTO usage_spans (`+spanColumns+`)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21)
		ON CONFLICT (sandbox, began_at) DO UPDATE SET ended_at = $3, seconds = $6, quiet_seconds = $7, cpu_seconds = $8,
			memory_gib_hours = $9, disk_gib_hours = $10, charge = $11, peak_memory_bytes = $12, peak_disk_bytes = $13,
			sent_bytes = $14, received_bytes = $15, resume = $21`)
	if err != nil {
		return err
	}
	defer put.Close()
	for i, p := range spans {
		if i == 0 || p.ID != spans[i-1].ID {
			labels, _ := json.Marshal(p.Labels) // a map of strings always can be
			if _, err := name.ExecContext(ctx, p.ID, p.Name, string(labels)); err != nil {
				return err
			}
		}
		_, err := put.ExecContext(ctx, p.ID, p.Began.UnixNano(), p.Ended.UnixNano(), p.Team, string(p.State), p.Seconds, p.QuietSeconds,
			p.CPUSeconds, p.MemoryGiBHours, p.DiskGiBHours, p.Charge, p.PeakMemoryBytes, p.PeakDiskBytes, p.SentBytes, p.ReceivedBytes,
			p.CPUs, p.MemoryBytes, p.AskedCPUs, p.AskedMemoryBytes, p.TimeoutMS, p.Resume)
		if err != nil {
			return err
		}
	}
	return tx.Commit()
}

func (s *Store) spans(ctx context.Context, rest string, args ...any) (all []Span, _ error) {
	rows, err := s.db.QueryContext(ctx, `SELECT name, labels, `+spanColumns+` FROM usage_spans JOIN usage_sandboxes ON id = sandbox `+rest, args...) //nolint:gosec // rest is constant text
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var p Span
		var labels []byte
		var began, ended int64
		err := rows.Scan(&p.Name, &labels, &p.ID, &began, &ended, &p.Team, &p.State, &p.Seconds, &p.QuietSeconds,
			&p.CPUSeconds, &p.MemoryGiBHours, &p.DiskGiBHours, &p.Charge, &p.PeakMemoryBytes, &p.PeakDiskBytes, &p.SentBytes, &p.ReceivedBytes,
			&p.CPUs, &p.MemoryBytes, &p.AskedCPUs, &p.AskedMemoryBytes, &p.TimeoutMS, &p.Resume)
		if err != nil {
			return nil, err
		}
		if err := json.Unmarshal(labels, &p.Labels); err != nil {
			return nil, err
		}
		p.Began, p.Ended = time.Unix(0, began).UTC(), time.Unix(0, ended).UTC()
		all = append(all, p)
	}
	return all, rows.Err()
}

// LastSpan returns a sandbox's latest span, or nil.
func (s *Store) LastSpan(ctx context.Context, id string) (*Span, error) {
	last, err := s.spans(ctx, `WHERE sandbox = $1 ORDER BY began_at DESC LIMIT 1`, id)
	if len(last) == 0 {
		return nil, err
	}
	return &last[0], err
}

// EachSpan visits the spans that began from query.Since and before query.Until, oldest first.
func (s *Store) EachSpan(ctx context.Context, query api.UsageQuery, visit func(Span)) error {
	from, until, after := int64(0), int64(math.MaxInt64), ""
	if query.Since.Year() > 1970 {
		from = nanoseconds(query.Since)
	}
	if !query.Until.IsZero() {
		until = nanoseconds(query.Until)
	}
	where := `WHERE began_at >= $1 AND (began_at > $1 OR sandbox > $2) AND began_at < $3 AND ($4 = '' OR team = $4) `
	if query.Sandbox != "" {
		where += `AND sandbox IN (SELECT n.id FROM usage_sandboxes n WHERE n.id = $6 OR n.name = $6) `
	}
	for {
		args := []any{from, after, until, query.Team, usagePage}
		if query.Sandbox != "" {
			args = append(args, query.Sandbox)
		}
		page, err := s.spans(ctx, where+`ORDER BY began_at, sandbox LIMIT $5`, args...)
		for _, span := range page {
			visit(span)
			from, after = span.Began.UnixNano(), span.ID
		}
		if err != nil || len(page) < usagePage {
			return err
		}
	}
}

// nanoseconds is UnixNano, held at the ends of its range.
func nanoseconds(t time.Time) int64 { return int64(t.Sub(time.Unix(0, 0))) }

// Charged sums a team's charges from a time on.
func (s *Store) Charged(ctx context.Context, team string, since time.Time) (sum float64, err error) {
	err = s.db.QueryRowContext(ctx, `SELECT COALESCE(SUM(charge), 0) FROM usage_spans WHERE team = $1 AND began_at >= $2`, team, since.UnixNano()).Scan(&sum)
	return sum, err
}

// PruneUsage forgets the usage and the uptime from before a time.
func (s *Store) PruneUsage(ctx context.Context, before time.Time) error {
	if _, err := s.db.ExecContext(ctx, `DELETE FROM uptimes WHERE seen_at < $1`, before.UnixNano()); err != nil {
		return err
	}
	result, err := s.db.ExecContext(ctx, `DELETE FROM usage_spans WHERE began_at < $1`, before.UnixNano())
	if err != nil {
		return err
	}
	if gone, err := result.RowsAffected(); err != nil || gone == 0 {
		return err
	}
	_, err = s.db.ExecContext(ctx, `DELETE FROM usage_sandboxes WHERE NOT EXISTS (SELECT 1 FROM usage_spans WHERE sandbox = usage_sandboxes.id)`)
	return err
}
