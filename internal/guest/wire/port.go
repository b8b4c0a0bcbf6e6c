package wire

import "github.com/paddock-sandbox/paddock/api"

// CheckPort refuses a port that OpDial may not reach.
func CheckPort(port int) error {
	switch {
	case port < 1 || port > 65535:
		return api.Errorf(api.Invalid, "a port is a number from 1 to 65535, not %d", port)
	case port == Port:
		return api.Errorf(api.Denied, "port %d belongs to the sandbox's agent, and cannot be reached", port).
			WithHint("Have your server listen on another port.")
	}
	return nil
}

// OpPorts replies with an []api.Port.
const OpPorts Op = "ports"
