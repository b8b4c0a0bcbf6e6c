package api

import "strings"

// Parts of the reasons that a Sandbox or an Exit gives for an end that no one asked for.
const (
	ReasonMemoryCap  = "out of memory: all sandboxes together passed the cap"
	ReasonHostMemory = "out of memory: the host has almost none left"
	ReasonHostDisk   = "it was filling the host's disk, before its own disk limit"

	ReasonOverMemory   = "it ran out of memory"
	ReasonStayedOver   = "out of memory: the sandbox stayed over its limit"
	ReasonOverDiskSize = "it wrote past its disk limit"
)

// IsHostShortage reports whether a reason says that the host was too full, whatever the sandbox's own limits.
func IsHostShortage(reason string) bool {
	return strings.Contains(reason, ReasonMemoryCap) || strings.Contains(reason, ReasonHostMemory) || strings.Contains(reason, ReasonHostDisk)
}

// IsOverOwnLimit reports whether a sandbox's reason says that it was ended for passing its own limits.
func IsOverOwnLimit(reason string) bool {
	return strings.Contains(reason, ReasonOverMemory) || strings.Contains(reason, ReasonStayedOver) || strings.Contains(reason, ReasonOverDiskSize)
}
