package cli

import (
	"context"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/spf13/cobra"
)

const (
	secondName = "second-move"
	// secondPatience is how long a second waits for hosts that are away. The note outlasts it.
	secondPatience = time.Hour
	longestRest    = 30 * time.Second
)

// startSecond starts a process that settles the note's move if this one does not. After
// a failure to start, the note still has the next command do that.
func startSecond(notePath string) (handOver func(settled bool)) {
	self, err := os.Executable()
	second := exec.Command(self, secondName, notePath) //nolint:noctx // it is to outlive this process
	second.SysProcAttr = ownSession()
	alive, noPipe := second.StdinPipe()
	if err != nil || noPipe != nil || second.Start() != nil {
		return func(bool) {}
	}
	return func(settled bool) {
		if _ = alive.Close(); settled {
			_ = second.Process.Kill()
			_ = second.Wait()
		}
	}
}

func (a *app) secondCommand() *cobra.Command {
	return &cobra.Command{
		Use: secondName + " NOTE", Short: "Finish a move once stdin has ended", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			_, _ = io.Copy(io.Discard, a.stdin)
			ctx, cancel := context.WithTimeout(cmd.Context(), secondPatience)
			defer cancel()
			// It takes no lock, which would keep a command from doing the same sooner.
			for rest := time.Second / 4; ; rest = min(2*rest, longestRest) {
				note, err := readMoveNote(args[0])
				if err != nil {
					return err
				}
				if err = a.finishMove(ctx, note); err == nil {
					removeMoveNote(args[0])
				}
				if err == nil || ctx.Err() != nil {
					return err
				}
				time.Sleep(rest)
			}
		},
	}
}
