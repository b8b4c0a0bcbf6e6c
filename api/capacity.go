package api

// MemoryStatus describes the one memory cap over all of a daemon's sandboxes.
type MemoryStatus struct {
	CapBytes int64 `json:"cap_bytes"`
	// UsedBytes includes the pool, and what is set aside for sandboxes that are starting.
	UsedBytes int64 `json:"used_bytes"`
	// Waiting counts the sandboxes that wait their turn to start or wake.
	Waiting int `json:"waiting"`
	// Enforcement is "cgroup v1", "cgroup v2" or, where the cap is best effort, "watchdog".
	Enforcement string `json:"enforcement"`
}

// PoolStatus describes the sandboxes that are kept booted for later creates.
type PoolStatus struct {
	Ready       int   `json:"ready"`
	UsedBytes   int64 `json:"used_bytes"`
	BudgetBytes int64 `json:"budget_bytes"` // zero if the pool is off
	// Hits and Misses count, since the daemon started, the creates that the pool could have served.
	Hits   int64 `json:"hits"`
	Misses int64 `json:"misses"`
}
