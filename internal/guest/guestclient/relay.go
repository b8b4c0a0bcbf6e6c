package guestclient

import "github.com/paddock-sandbox/paddock/internal/guest/wire"

// Relay passes an attachment's frames between a caller and the agent until
// either side closes, and then closes both. It holds one frame each way, so
// back-pressure reaches through it.
func Relay(caller, agent *wire.Conn) {
	callerGone := make(chan struct{})
	go func() {
		defer close(callerGone)
		passFrames(agent, caller)
		_ = agent.Close()
	}()
	passFrames(caller, agent)
	_ = caller.Close()
	_ = agent.Close()
	<-callerGone
}

// passFrames reads on after a failure to send: closing then could discard
// frames that are on their way in the other direction, such as the exit.
func passFrames(to, from *wire.Conn) {
	var sendErr error
	for {
		frame, err := from.Receive()
		if err != nil {
			return
		}
		if sendErr == nil {
			sendErr = to.Send(frame.Type, frame.Payload)
		}
	}
}
