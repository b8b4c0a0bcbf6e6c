package api

// TunnelProtocol is the Upgrade token of the route that connects to a port of a sandbox.
const TunnelProtocol = "paddock-tunnel/1"
