package api

import (
	"maps"
	"slices"
	"time"
)

// HostName is the name under which a sandbox reaches a port of the host's
// loopback. Only a rule with this very name and a port allows it.
const HostName = "host.paddock.internal"

// Network says what a sandbox may reach. Its zero value is nothing.
type Network struct {
	// Allow and Deny hold rules: [METHOD ]host[:port][/path], *.suffix, an
	// address, a CIDR, @preset, or * for the public internet. Deny wins.
	Allow []string `json:"allow,omitempty"`
	Deny  []string `json:"deny,omitempty"`
	// Secrets are those that the sandbox may use. It may reach their hosts too.
	Secrets []SecretGrant `json:"secrets,omitempty"`
	// ExposeKeys accepts variables that look like keys although the rules allow
	// any host on the internet. Without it, the two together are refused.
	ExposeKeys bool `json:"expose_keys,omitempty"`
	// Presets says what each @preset in the rules means, by its name without
	// the @. The Go client fills it in from the caller's machine.
	Presets map[string]Preset `json:"presets,omitempty"`
	// HostCertificate, in PEM, is what an inspected HTTPS server at HostName must show, or
	// be signed by, in place of the host's roots. It counts for no other name.
	HostCertificate string `json:"host_certificate,omitempty"`
	// Team, if set, puts a key's limits above the rules: no private address and
	// no port of the host can be reached. Headers draw on that team's secrets.
	Team    string       `json:"team,omitempty"`
	Headers []HeaderRule `json:"headers,omitempty"`
}

// Preset is what an @preset came to on the caller's machine.
type Preset struct {
	Rules []string `json:"rules"`
	// Env holds the NAME=value pairs that point a tool at the preset's hosts.
	Env []string `json:"env,omitempty"`
}

// Clone returns a copy that can be changed. The presets in it are shared, and never change.
func (n Network) Clone() Network {
	n.Allow, n.Deny, n.Secrets = slices.Clone(n.Allow), slices.Clone(n.Deny), slices.Clone(n.Secrets)
	n.Presets = maps.Clone(n.Presets)
	return n
}

// PresetEnv returns the variables of the allowed presets.
func (n Network) PresetEnv() (pairs []string) {
	for _, rule := range n.Allow {
		if len(rule) > 1 && rule[0] == '@' {
			pairs = append(pairs, n.Presets[rule[1:]].Env...)
		}
	}
	return pairs
}

// NetKind says what a NetEvent is about.
type NetKind string

// The kinds of event.
const (
	NetLookup  NetKind = "lookup"  // a DNS question
	NetConnect NetKind = "connect" // the verdict on a connection, or on a datagram
	NetRequest NetKind = "request" // an inspected HTTP request
	NetClose   NetKind = "close"   // the end of an allowed connection, with its bytes
	NetDropped NetKind = "dropped" // stands for entries with this verdict that the log did not keep
)

// NetVerdict is what became of an attempt to reach the network.
type NetVerdict string

// The verdicts.
const (
	NetAllow NetVerdict = "allow"
	NetDeny  NetVerdict = "deny"
)

// NetEvent is one entry of a sandbox's network log. Its text is printable
// ASCII: any other byte that a guest sent is written as %XX.
type NetEvent struct {
	Time time.Time `json:"time"`
	Kind NetKind   `json:"kind"`
	// Host is the name that the guest asked for, or else the address.
	Host    string     `json:"host"`
	Port    int        `json:"port"` // 0 for a lookup
	Verdict NetVerdict `json:"verdict"`
	Rule    string     `json:"rule,omitempty"` // the rule that decided, if one did
	Reason  string     `json:"reason"`

	Protocol string `json:"protocol,omitempty"` // such as tcp or udp; for a lookup, the record type
	Address  string `json:"address,omitempty"`  // what Host resolved to
	Method   string `json:"method,omitempty"`
	Path     string `json:"path,omitempty"` // never with the query
	Status   int    `json:"status,omitempty"`
	// Error says why something that was allowed failed.
	Error         string   `json:"error,omitempty"`
	BytesSent     int64    `json:"bytes_sent,omitempty"` // by the guest
	BytesReceived int64    `json:"bytes_received,omitempty"`
	DurationMS    int64    `json:"duration_ms,omitempty"`
	Secrets       []string `json:"secrets,omitempty"` // the names of those used
	Dropped       int64    `json:"dropped,omitempty"` // how many entries a NetDropped stands for
}
