package api

// Agent names the coding agent that a sandbox is made for.
type Agent struct {
	Name string `json:"name"`
	// State lists the files and folders, in the default user's home, that hold its
	// history. They pass from each of a project's sandboxes to the next.
	State []string `json:"state,omitempty"`
	// Env holds NAME=value pairs for it. The sandbox's own override them, and a set-up does not get them.
	Env []Text `json:"env,omitempty"`
}

// OAuthFile is a JSON file, on the daemon's host, in which another program keeps
// a login. A refresh token works once, so the two must share it: the daemon reads
// the tokens from the file, and writes back those that a refresh gives it.
type OAuthFile struct {
	Path string `json:"path"`
	// These are dotted keys in the file. The last two are optional, and hold
	// milliseconds since 1970 and an RFC 3339 time.
	AccessToken  string `json:"access_token"`
	RefreshToken string `json:"refresh_token"`
	ExpiresAtMS  string `json:"expires_at_ms,omitempty"`
	RefreshedAt  string `json:"refreshed_at,omitempty"`
	// Lock is a folder that the other program makes for the length of a refresh.
	Lock string `json:"lock,omitempty"`
}
