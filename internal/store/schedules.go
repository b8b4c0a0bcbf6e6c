package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// Schedule is a schedule's row. It is deleted with its sandbox's.
type Schedule struct {
	api.Schedule
	// Runs is the number of the latest run.
	Runs int64
}

// AddSchedule records a new schedule.
func (s *Store) AddSchedule(ctx context.Context, row api.Schedule) error {
	details, err := json.Marshal(row.ScheduleRequest)
	if err != nil {
		return err
	}
	_, err = s.db.ExecContext(ctx, `
		INSERT INTO schedules (id, name, sandbox_id, created_at, next_at, runs, details) VALUES ($1, $2, $3, $4, $5, 0, $6)`,
		row.ID, sql.NullString{String: row.Name, Valid: row.Name != ""}, row.Sandbox, row.CreatedAt.UnixNano(), row.NextAt.Unix(), string(details))
	if err != nil {
		return fmt.Errorf("recording the schedule: %w", err)
	}
	return nil
}

// DeleteSchedule removes a schedule and its runs.
func (s *Store) DeleteSchedule(ctx context.Context, id string) error {
	_, err := s.db.ExecContext(ctx, `DELETE FROM schedules WHERE id = $1`, id)
	return err
}

// Schedules returns every schedule, oldest first.
func (s *Store) Schedules(ctx context.Context) ([]Schedule, error) { return s.schedules(ctx, "") }

// SchedulesOn is Schedules for the sandboxes that one node of a cluster owns.
func (s *Store) SchedulesOn(ctx context.Context, node string) ([]Schedule, error) {
	return s.schedules(ctx, `WHERE s.sandbox_id IN (SELECT id FROM sandboxes WHERE node = $1)`, node)
}

func (s *Store) schedules(ctx context.Context, where string, args ...any) ([]Schedule, error) {
	rows, err := s.db.QueryContext(ctx, `
		SELECT s.id, s.sandbox_id, s.created_at, s.next_at, s.runs, s.details, COALESCE(r.details, 'null')
		FROM schedules s LEFT JOIN schedule_runs r ON r.schedule_id = s.id AND r.number = s.runs
		`+where+` ORDER BY s.created_at, s.id`, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []Schedule
	for rows.Next() {
		var row Schedule
		var createdAt, nextAt int64
		var details, lastRun []byte
		if err := rows.Scan(&row.ID, &row.Sandbox, &createdAt, &nextAt, &row.Runs, &details, &lastRun); err != nil {
			return nil, err
		}
		if err := errors.Join(json.Unmarshal(details, &row.ScheduleRequest), json.Unmarshal(lastRun, &row.LastRun)); err != nil {
			return nil, fmt.Errorf("loading schedule %s: %w", row.ID, err)
		}
		row.CreatedAt, row.NextAt = time.Unix(0, createdAt).UTC(), time.Unix(nextAt, 0).UTC()
		all = append(all, row)
	}
	return all, rows.Err()
}

// ClaimScheduleRun records a schedule's next run and moves the schedule on to nextAt,
// in one step. It reports false if that run is claimed already, or the schedule is
// gone. Of the runs that have ended, only those among the latest keep stay.
func (s *Store) ClaimScheduleRun(ctx context.Context, id string, run api.ScheduleRun, nextAt time.Time, keep int64) (bool, error) {
	details, err := json.Marshal(run)
	if err != nil {
		return false, err
	}
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return false, err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after a commit
	moved, err := tx.ExecContext(ctx, `UPDATE schedules SET runs = $2, next_at = $3 WHERE id = $1 AND runs = $4`,
		id, run.Number, nextAt.Unix(), run.Number-1)
	if err != nil {
		return false, err
	}
	if count, err := moved.RowsAffected(); err != nil || count == 0 {
		return false, err
	}
	if _, err := tx.ExecContext(ctx, `INSERT INTO schedule_runs (schedule_id, number, state, details) VALUES ($1, $2, $3, $4)`,
		id, run.Number, run.State, string(details)); err != nil {
		return false, err
	}
	// Firings that ran nothing are counted apart, so that they cannot push out a long run's result.
	if _, err := tx.ExecContext(ctx, `
		DELETE FROM schedule_runs WHERE schedule_id = $1 AND state <> $3 AND number IN (
			SELECT number FROM (
				SELECT number, ROW_NUMBER() OVER (PARTITION BY state IN ($4, $5) ORDER BY number DESC) AS age
				FROM schedule_runs WHERE schedule_id = $1
			) AS aged WHERE age > $2)`,
		id, keep, api.RunRunning, api.RunSkipped, api.RunMissed); err != nil {
		return false, err
	}
	return true, tx.Commit()
}

// FinishScheduleRun records how a claimed run ended.
func (s *Store) FinishScheduleRun(ctx context.Context, id string, log api.ScheduleLog) error {
	details, err := json.Marshal(log.ScheduleRun)
	if err != nil {
		return err
	}
	_, err = s.db.ExecContext(ctx, `
		UPDATE schedule_runs SET state = $3, details = $4, dropped = $5, output = $6 WHERE schedule_id = $1 AND number = $2`,
		id, log.Number, log.State, string(details), log.DroppedBytes, []byte(log.Output))
	return err
}

// ScheduleRuns returns a schedule's runs, newest first.
func (s *Store) ScheduleRuns(ctx context.Context, id string) ([]api.ScheduleRun, error) {
	rows, err := s.db.QueryContext(ctx, `SELECT details FROM schedule_runs WHERE schedule_id = $1 ORDER BY number DESC`, id)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	runs := []api.ScheduleRun{}
	for rows.Next() {
		var details []byte
		var run api.ScheduleRun
		if err := rows.Scan(&details); err != nil {
			return nil, err
		}
		if err := json.Unmarshal(details, &run); err != nil {
			return nil, err
		}
		runs = append(runs, run)
	}
	return runs, rows.Err()
}

// ScheduleLog returns one run with its output, or nil if there is none.
func (s *Store) ScheduleLog(ctx context.Context, id string, number int64) (*api.ScheduleLog, error) {
	log := &api.ScheduleLog{}
	var details, output []byte
	err := s.db.QueryRowContext(ctx, `SELECT details, dropped, output FROM schedule_runs WHERE schedule_id = $1 AND number = $2`,
		id, number).Scan(&details, &log.DroppedBytes, &output)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	log.Output = api.Text(output)
	return log, json.Unmarshal(details, &log.ScheduleRun)
}
