package api

import "time"

// MissedRule says what becomes of firings that fell due while no daemon ran.
type MissedRule string

// The rules for missed firings. The zero value is MissedOnce.
const (
	MissedOnce MissedRule = "once" // one late run stands for them all
	MissedSkip MissedRule = "skip" // they are recorded, and not run
)

// ScheduleRequest asks for a command to be run at set times.
type ScheduleRequest struct {
	Name string `json:"name,omitempty"`
	// Cron has five fields, or is a word such as "@daily".
	Cron string `json:"cron"`
	// TimeZone is a name such as "Europe/Paris". It defaults to UTC.
	TimeZone string     `json:"time_zone,omitempty"`
	Missed   MissedRule `json:"missed,omitempty"`

	// The rest is as in Command.
	Argv      []Text `json:"argv"`
	Env       []Text `json:"env,omitempty"`
	User      string `json:"user,omitempty"`
	Workdir   Text   `json:"workdir,omitempty"`
	TimeoutMS int64  `json:"timeout_ms,omitempty"`
}

// Schedule describes a schedule. Its Env is never shown.
type Schedule struct {
	ID string `json:"id"`
	// Sandbox is the id of the sandbox, which takes the schedule along when it is removed.
	Sandbox string `json:"sandbox"`
	ScheduleRequest
	CreatedAt time.Time    `json:"created_at"`
	NextAt    time.Time    `json:"next_at,omitzero"`
	LastRun   *ScheduleRun `json:"last_run,omitempty"`
}

// RunState says how a firing of a schedule went.
type RunState string

// The states of a ScheduleRun.
const (
	RunRunning   RunState = "running"
	RunSucceeded RunState = "succeeded"
	RunFailed    RunState = "failed"
	RunTimedOut  RunState = "timed_out"
	RunSkipped   RunState = "skipped" // the run before it had not ended
	RunMissed    RunState = "missed"  // it was late, under MissedSkip
	RunError     RunState = "error"   // the command was not started, or its end is unknown
)

// ScheduleRun is one firing of a schedule.
type ScheduleRun struct {
	// Number counts a schedule's firings from 1.
	Number int64    `json:"number"`
	State  RunState `json:"state"`
	// DueAt is when it was to run. It is zero for a run that was asked for by hand.
	DueAt     time.Time `json:"due_at,omitzero"`
	StartedAt time.Time `json:"started_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	// Missed counts the earlier firings that this one stands for.
	Missed int `json:"missed,omitempty"`
	// Process is the command's id in the sandbox.
	Process string `json:"process,omitempty"`
	Exit    *Exit  `json:"exit,omitempty"`
	Reason  string `json:"reason,omitempty"`
}

// ScheduleLog is a run with the end of its output, both streams together.
type ScheduleLog struct {
	ScheduleRun
	Output Text `json:"output"`
	// DroppedBytes counts the output before Output.
	DroppedBytes int64 `json:"dropped_bytes,omitempty"`
}
