package api

import "time"

// What usage can be grouped by. ByLabel is followed by a label's key, as in "label:project".
const (
	BySandbox = "sandbox"
	ByTeam    = "team"
	ByDay     = "day"
	ByLabel   = "label:"
)

// UsageQuery chooses usage, and says how to group it. Its zero value is all of it, by sandbox.
type UsageQuery struct {
	// Since and Until are widened to whole days in UTC, by which usage is kept.
	Since, Until time.Time
	By           []string
	Team         string
	// Sandbox is an id or a name. It may be that of a sandbox that has been removed.
	Sandbox string
}

// Usage is what sandboxes have used, as measured on the host.
type Usage struct {
	StartingSeconds float64 `json:"starting_seconds"`
	RunningSeconds  float64 `json:"running_seconds"`
	FrozenSeconds   float64 `json:"frozen_seconds"`
	PausedSeconds   float64 `json:"paused_seconds"`
	// StoppedSeconds includes the time after a crash.
	StoppedSeconds float64 `json:"stopped_seconds"`
	// CPUSeconds includes the work of the sandbox's kernel and file server.
	CPUSeconds      float64 `json:"cpu_seconds"`
	MemoryGiBHours  float64 `json:"memory_gib_hours"`
	PeakMemoryBytes int64   `json:"peak_memory_bytes"`
	// The allocated amounts are the sandbox's limits, for as long as it was running or frozen.
	AllocatedCPUHours       float64 `json:"allocated_cpu_hours"`
	AllocatedMemoryGiBHours float64 `json:"allocated_memory_gib_hours"`
	DiskGiBHours            float64 `json:"disk_gib_hours"`
	PeakDiskBytes           int64   `json:"peak_disk_bytes"`
	// SentBytes and ReceivedBytes are all that crossed the sandbox's link, seen from the sandbox.
	SentBytes     int64 `json:"sent_bytes"`
	ReceivedBytes int64 `json:"received_bytes"`
	// Charge is at the operator's rates, as they were at the time.
	Charge float64 `json:"charge"`
}

// UsageRow is the usage of one group. Only the fields that it was grouped by are set.
// Grouping by sandbox sets the name, team and labels too.
type UsageRow struct {
	Day     string            `json:"day,omitempty"` // 2006-01-02, in UTC
	Team    string            `json:"team,omitempty"`
	Sandbox string            `json:"sandbox,omitempty"`
	Name    string            `json:"name,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`
	// Sandboxes counts those in the group.
	Sandboxes int `json:"sandboxes"`
	Usage
}

// UsageReport answers a UsageQuery.
type UsageReport struct {
	By    []string   `json:"by"`
	Rows  []UsageRow `json:"rows"`
	Total UsageRow   `json:"total"`
	// Priced is set if the operator has rates.
	Priced bool  `json:"priced"`
	Rates  Rates `json:"rates,omitzero"`
	// Budgets are those of the teams that have one, whatever days were asked for.
	Budgets []Budget `json:"budgets,omitempty"`
}

// Rates are what the operator charges now, in a currency of their choice.
type Rates struct {
	SandboxHour            float64 `json:"sandbox_hour,omitempty"`
	CPUHour                float64 `json:"cpu_hour,omitempty"`
	AllocatedCPUHour       float64 `json:"allocated_cpu_hour,omitempty"`
	MemoryGiBHour          float64 `json:"memory_gib_hour,omitempty"`
	AllocatedMemoryGiBHour float64 `json:"allocated_memory_gib_hour,omitempty"`
	DiskGiBMonth           float64 `json:"disk_gib_month,omitempty"`
	TrafficGiB             float64 `json:"traffic_gib,omitempty"`
}

// Budget is a team's budget for the present calendar month in UTC.
type Budget struct {
	Team   string  `json:"team"`
	Amount float64 `json:"amount"`
	Spent  float64 `json:"spent"`
	// Exhausted is set while the team's sandboxes are kept paused.
	Exhausted bool `json:"exhausted"`
}

// UsageSample is one point of a plot. Its rates are means since the sample before.
type UsageSample struct {
	Time  time.Time `json:"time"`
	State State     `json:"state"`
	// CPUs is how many processors were busy.
	CPUs                   float64 `json:"cpus"`
	MemoryBytes            int64   `json:"memory_bytes"`
	DiskBytes              int64   `json:"disk_bytes"`
	SentBytesPerSecond     float64 `json:"sent_bytes_per_second"`
	ReceivedBytesPerSecond float64 `json:"received_bytes_per_second"`
}

// Availability is the daemon's own record of the last 30 days, or of as much of them as it has.
type Availability struct {
	// Serving says whether this is the record of `paddock serve`, or that of daemons started on demand.
	Serving bool      `json:"serving"`
	Since   time.Time `json:"since"`
	// RecordedAt is when the record last said that the daemon was up.
	RecordedAt           time.Time `json:"recorded_at"`
	UpSeconds            float64   `json:"up_seconds"`
	DownSeconds          float64   `json:"down_seconds"`
	LongestOutageSeconds float64   `json:"longest_outage_seconds"`
	// Crashes counts the daemons that ended without being asked to.
	Crashes int `json:"crashes"`
}

// CheckLabel is the key of the label on the sandboxes that `paddock check` makes.
const CheckLabel = "paddock-check"
