package api

// TunnelProtocol is the Upgrade token of the route that connects to a port of a sandbox.
const TunnelProtocol = "paddock-tunnel/1"

// Port is a TCP port on which something in a sandbox listens.
type Port struct {
	Port int `json:"port"`
}
