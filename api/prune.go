package api

// PruneRequest asks for all that nothing refers to to be freed.
type PruneRequest struct {
	DryRun bool `json:"dry_run,omitempty"`
}

// PruneResult says what was freed, or would be.
type PruneResult struct {
	DryRun bool         `json:"dry_run"`
	Bytes  int64        `json:"bytes"`
	Freed  []PrunedKind `json:"freed"`
}

// PrunedKind counts one kind of thing.
type PrunedKind struct {
	// Kind is "setups", "bases", "layers", "builds", "host_images", "layer_views", "images", "cache_mounts" or "network_logs".
	Kind  string `json:"kind"`
	Count int    `json:"count"`
	Bytes int64  `json:"bytes"`
}
