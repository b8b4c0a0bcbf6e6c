package cli

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/durable"
)

const (
	movesFolder     = "moves"
	moveNoteVersion = 1
)

// moveNote is on disk from before a move changes anything until it is settled. Its writer locks a file beside it.
type moveNote struct {
	Version int `json:"version"`
	client.MoveAttempt
	From string `json:"from"`
	To   string `json:"to"`
}

func (a *app) moveCommand() *cobra.Command {
	var options client.MoveOptions
	var keep bool
	cmd := &cobra.Command{
		Use:        "move [flags] ID --to HOST",
		SuggestFor: []string{"mv", "migrate"},
		Short:      "Carry a sandbox to another host, with its memory and processes",
		Long: `Carry a sandbox to another host, with its id, memory, processes, files and rules.
The values of its secrets stay behind. The target is asked first whether it can
restore it. However the move ends, one of the two hosts has the sandbox.`,
		Example: `  paddock move dev --to ssh://me@server
  paddock --host big move dev --to local`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case keep == (options.Target != ""):
				return badUsage{api.Errorf(api.Invalid, "move needs --to HOST, or else --keep")}
			case keep:
				return a.changeState(cmd.Context(), "Keeping", args[0], func(ctx context.Context, ref string) (*api.Sandbox, error) {
					return a.client.SettleMove(ctx, ref, api.SettleRequest{Keep: true})
				})
			}
			return a.move(cmd.Context(), args[0], options)
		},
	}
	cmd.Flags().StringVar(&options.Target, "to", "", "the `HOST` to move it to: a name, an address, or local")
	_ = cmd.RegisterFlagCompletionFunc("to", completeHosts) // the flag exists
	registerAdoption(cmd, &options.AdoptRequest)
	cmd.Flags().BoolVar(&keep, "keep", false, "make this host's half-moved copy usable, when the other's is gone")
	return cmd
}

func (a *app) move(ctx context.Context, ref string, options client.MoveOptions) error {
	target, _, err := connect(options.Target)
	if err != nil {
		return err
	}
	defer target.Close()
	sandbox, err := a.client.Inspect(ctx, ref)
	if err == nil {
		err = logIn(ctx, target)
	}
	if err != nil {
		return err
	}
	schedules, _ := a.client.Schedules(ctx, sandbox.ID) // only to tell of them
	note := &heldNote{}
	options.Begun = func(attempt client.MoveAttempt) error {
		return note.write(moveNote{moveNoteVersion, attempt, a.hostName, options.Target})
	}
	progress := a.startProgress("Moving " + ref)
	options.HostTools, options.Progress = toolsFor(target), progress
	interruptible, interrupted := catchInterrupt(ctx)
	moved, err := a.client.Move(interruptible, ref, target, options)
	progress.done()
	stopped := interrupted()
	if note.release(!api.IsKind(err, api.InTransit)); api.IsKind(err, api.InTransit) && note.lock != nil {
		a.report(api.AsError(err).WithHint("Nothing is lost. This machine finishes the move when both hosts answer."))
		return exitStatus(statusFailed)
	}
	if moved == nil && stopped != nil {
		a.sayf("sandbox %s was not moved", ref)
		return stopped
	}
	if err != nil {
		return err
	}
	if len(schedules) > 0 {
		a.sayf("its schedules did not move; set them again on %s", options.Target)
	}
	if a.json {
		return a.printJSON(moved)
	}
	a.sayf("moved to %s; try `paddock --host %s exec %s -- COMMAND`", options.Target, shellWord(options.Target), nameOrID(moved))
	return nil
}

// heldNote is a moveNote that this process is seeing to.
type heldNote struct {
	path string
	lock *flock.Flock
	// handOver is set if the note has a second.
	handOver func(settled bool)
}

func (h *heldNote) take(path string) bool {
	h.path, h.lock = path, flock.New(path+".lock")
	locked, _ := h.lock.TryLock()
	return locked
}

func (h *heldNote) write(note moveNote) error {
	dir, err := inConfigDir(movesFolder)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return err
	}
	h.take(filepath.Join(dir, note.Ticket+".json")) // no one else knows the name yet
	data, _ := json.Marshal(note)                   // strings always marshal
	if err = durable.WriteFile(h.path, data); err == nil {
		h.handOver = startSecond(h.path)
	}
	return err
}

func (h *heldNote) release(settled bool) {
	if h.lock == nil {
		return
	}
	if _ = h.lock.Unlock(); settled {
		removeMoveNote(h.path)
	}
	if h.handOver != nil {
		h.handOver(settled)
	}
}

// removeMoveNote may fail: what is left behind is only settled once more.
func removeMoveNote(path string) {
	_ = os.Remove(path + ".lock")
	_ = os.Remove(path)
}

func readMoveNote(path string) (note moveNote, _ error) {
	data, err := os.ReadFile(path)
	if err == nil && (json.Unmarshal(data, &note) != nil || note.Version != moveNoteVersion) {
		err = api.Errorf(api.Unsupported, "%s is damaged, or a newer Paddock wrote it", path)
	}
	return note, err
}

// finishMoves settles the moves that were cut short.
func (a *app) finishMoves(ctx context.Context) {
	dir, _ := inConfigDir(movesFolder)
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		held := &heldNote{}
		if filepath.Ext(entry.Name()) != ".json" || !held.take(filepath.Join(dir, entry.Name())) {
			continue
		}
		note, err := readMoveNote(held.path)
		gone := errors.Is(err, fs.ErrNotExist)
		if err == nil {
			if err = a.finishMove(ctx, note); err != nil {
				a.sayf("the move of sandbox %s from %s to %s cannot be finished yet: %v", note.Sandbox, note.From, note.To, err)
			}
		}
		held.release(err == nil || gone)
	}
}

func (a *app) finishMove(ctx context.Context, note moveNote) error {
	from, _, fromErr := connect(note.From)
	to, _, toErr := connect(note.To)
	if err := errors.Join(fromErr, toErr); err != nil {
		return err
	}
	defer from.Close()
	defer to.Close()
	moved, err := from.FinishMove(ctx, note.MoveAttempt, to)
	if moved != nil {
		a.sayf("finished a move that was cut short: sandbox %s is on %s", nameOrID(moved), note.To)
		if note.Running {
			_, _ = to.Resume(ctx, moved.ID) // or else its next call wakes it, and says what is wrong
		}
	}
	return err
}
