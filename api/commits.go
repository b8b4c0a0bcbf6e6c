package api

// Commits says where the repository at a sandbox's /workspace stands against the host's.
type Commits struct {
	// Copied is the repository as it went in; nil if none did.
	Copied *Repository  `json:"copied,omitempty"`
	Record CommitRecord `json:"record"`
	// Unapplied lists the refs whose commits the host has not got. The name of
	// one in a nested repository starts with its folder and a colon.
	Unapplied []GitRef `json:"unapplied,omitempty"`
}

// CommitRecord is what has passed between the two repositories since the copy.
// A client sends only what is new, and the daemon adds it to the rest.
type CommitRecord struct {
	// Known lists commits of the sandbox whose work the host has.
	Known []string `json:"known,omitempty"`
	// Origins adds to those of the Repository.
	Origins map[string]string `json:"origins,omitempty"`
	// Branches lists the host's branches that were made from the sandbox, as they were left.
	Branches []GitRef `json:"branches,omitempty"`
	// Followed is the host's HEAD that the sandbox's last followed. Its name is
	// empty if it was detached.
	Followed *GitRef `json:"followed,omitempty"`
}

// AppliedBranch is the result of bringing a sandbox's commits to the host.
type AppliedBranch struct {
	Branch Text `json:"branch"`
	// Commit is the branch's tip; empty if there was nothing to make it from.
	Commit string `json:"commit"`
	// Added counts the commits that are new on the branch.
	Added int `json:"added"`
	// Uncommitted says that the sandbox has changes that are in no commit.
	Uncommitted bool `json:"uncommitted"`
	// Remaining lists the sandbox's refs whose commits are still only there.
	Remaining []Text `json:"remaining,omitempty"`
}
