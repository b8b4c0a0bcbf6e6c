package api

// HeaderRule has the gateway set headers on HTTPS requests to a host, in place
// of the sandbox's own. It allows nothing. Only one rule applies to a request:
// that for its very host, or else the longest wildcard.
type HeaderRule struct {
	Host string `json:"host"` // a name, or *.suffix
	// Set holds the values by header. Each may hold references to the team's secrets.
	Set map[string]string `json:"set"`
}

// SecretReference is how a HeaderRule's value names one of the team's secrets.
func SecretReference(name string) string { return "${secret:" + name + "}" }
