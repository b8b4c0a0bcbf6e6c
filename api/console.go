package api

// DefaultConsolePort is where the console listens, if it is free.
const DefaultConsolePort = 7234

// ConsoleRequest asks for the console to be served on the daemon's loopback.
type ConsoleRequest struct {
	// Port is DefaultConsolePort or else any free one, if it is zero.
	Port int `json:"port,omitempty"`
}

// ConsoleLogin is a way into the console.
type ConsoleLogin struct {
	// URL logs one browser in. It works once, and not for long.
	URL  string `json:"url"`
	Port int    `json:"port"`
}
