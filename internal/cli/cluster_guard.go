package cli

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
)

// guardSilence is how long a node that writes nothing is waited for. Its daemon may be restarting.
const guardSilence = time.Minute

// guardCommand is the program of a pod that `kubectl drain` evicts and waits for, which it does for none of a DaemonSet.
func guardCommand() *cobra.Command {
	return &cobra.Command{
		Use: "guard FILE", Short: "Outlast SIGTERM for as long as this machine's node is draining", Hidden: true, Args: cobra.ExactArgs(1),
		Run: func(cmd *cobra.Command, args []string) {
			evicted, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, os.Interrupt)
			defer stop()
			<-evicted.Done()
			awaitNode(args[0], time.Now())
		},
	}
}

// awaitNode believes only what the node has learned from Kubernetes after since, for the cordon came before that.
func awaitNode(file string, since time.Time) {
	for heard := since; time.Since(heard) < guardSilence; time.Sleep(time.Second / 4) {
		info, missing := os.Stat(file)
		if missing != nil {
			return // no node has run here
		}
		heard = info.ModTime()
		var state api.MemberState
		var asked int64
		text, _ := os.ReadFile(file) // it is read again
		if _, err := fmt.Sscanf(string(text), "%s %d\n", &state, &asked); err == nil && state != api.MemberDraining && asked > since.UnixNano() {
			return
		}
	}
}
