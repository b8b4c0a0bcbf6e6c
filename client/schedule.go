package client

import (
	"context"
	"net/http"
	"net/url"
	"strconv"

	"github.com/paddock-sandbox/paddock/api"
)

// AddSchedule has the daemon run a command in a sandbox at set times.
func (c *Client) AddSchedule(ctx context.Context, ref string, request api.ScheduleRequest) (*api.Schedule, error) {
	schedule := &api.Schedule{}
	if err := c.call(ctx, http.MethodPost, sandboxPath(ref, "/schedules"), request, schedule); err != nil {
		return nil, err
	}
	return schedule, nil
}

// Schedules lists a sandbox's schedules, oldest first; or all, if ref is empty.
func (c *Client) Schedules(ctx context.Context, ref string) ([]api.Schedule, error) {
	path := "/v1/schedules"
	if ref != "" {
		path = sandboxPath(ref, "/schedules")
	}
	var schedules []api.Schedule
	err := c.call(ctx, http.MethodGet, path, nil, &schedules)
	return schedules, err
}

// RemoveSchedule deletes a schedule, named by id or name, and its results. A run
// that is under way goes on.
func (c *Client) RemoveSchedule(ctx context.Context, schedule string) error {
	return c.call(ctx, http.MethodDelete, schedulePath(schedule, ""), nil, nil)
}

// RunSchedule starts a run now, and returns without waiting for it.
func (c *Client) RunSchedule(ctx context.Context, schedule string) (*api.ScheduleRun, error) {
	run := &api.ScheduleRun{}
	if err := c.call(ctx, http.MethodPost, schedulePath(schedule, "/runs"), nil, run); err != nil {
		return nil, err
	}
	return run, nil
}

// ScheduleRuns lists the runs that are kept, newest first.
func (c *Client) ScheduleRuns(ctx context.Context, schedule string) ([]api.ScheduleRun, error) {
	var runs []api.ScheduleRun
	err := c.call(ctx, http.MethodGet, schedulePath(schedule, "/runs"), nil, &runs)
	return runs, err
}

// ScheduleLog returns a run and its output so far.
func (c *Client) ScheduleLog(ctx context.Context, schedule string, number int64) (*api.ScheduleLog, error) {
	log := &api.ScheduleLog{}
	if err := c.call(ctx, http.MethodGet, schedulePath(schedule, "/runs/"+strconv.FormatInt(number, 10)), nil, log); err != nil {
		return nil, err
	}
	return log, nil
}

func schedulePath(schedule, suffix string) string {
	return "/v1/schedules/" + url.PathEscape(schedule) + suffix
}
