package api

import "time"

// NetworkChange edits the rules of a sandbox. Removals come first.
type NetworkChange struct {
	Allow       []string `json:"allow,omitempty"`
	Deny        []string `json:"deny,omitempty"`
	RemoveAllow []string `json:"remove_allow,omitempty"`
	RemoveDeny  []string `json:"remove_deny,omitempty"`
	// ExposeKeys sets the Network's field of that name.
	ExposeKeys bool `json:"expose_keys,omitempty"`
	// Presets says what the presets in Allow and Deny mean, as in Network.
	Presets map[string]Preset `json:"presets,omitempty"`
}

// NetLogQuery chooses entries of a network log.
type NetLogQuery struct {
	Since   time.Time  // none from before this
	Verdict NetVerdict // only those with this one
	// Follow goes on with new entries until the sandbox is removed.
	Follow bool
}

// NetQuestion asks what would become of a connection or a request.
type NetQuestion struct {
	// Target is a URL, or host[:port].
	Target string `json:"target"`
	Method string `json:"method,omitempty"` // GET if empty
}

// NetExplanation answers a NetQuestion.
type NetExplanation struct {
	Host    string     `json:"host"`
	Port    int        `json:"port"`
	Method  string     `json:"method,omitempty"`
	Path    string     `json:"path,omitempty"`
	Verdict NetVerdict `json:"verdict"`
	Rule    string     `json:"rule,omitempty"`
	Reason  string     `json:"reason"`
	// Inspected says that the gateway reads each request to this destination.
	Inspected bool `json:"inspected"`
	// Address is the one that would be dialled. Only an allowed name is resolved.
	Address string `json:"address,omitempty"`
	// Error says why something that is allowed would fail.
	Error string `json:"error,omitempty"`
	// Fix is a rule that would allow it, if the lack of one is all that stands in the way.
	Fix string `json:"fix,omitempty"`
}

// NetSummary sums a network log up.
type NetSummary struct {
	// Used is the smallest set of rules for all that was allowed, but for what a secret allows.
	Used []string `json:"used"`
	// Missing is the smallest set for all that was refused only for want of a rule.
	Missing []string `json:"missing"`
	// Blocked lists the refusals, in the order in which each first happened.
	Blocked []NetBlocked `json:"blocked"`
	// Omitted counts the entries that the log dropped, or the summary had no room for.
	Omitted int64 `json:"omitted,omitempty"`
}

// NetBlocked stands for refusals with the same destination, method and reason.
type NetBlocked struct {
	Host   string `json:"host"`
	Port   int    `json:"port"`
	Method string `json:"method,omitempty"`
	Path   string `json:"path,omitempty"` // what all their paths begin with
	Count  int64  `json:"count"`
	Rule   string `json:"rule,omitempty"`
	Reason string `json:"reason"`
	Fix    string `json:"fix,omitempty"` // as in NetExplanation
}
