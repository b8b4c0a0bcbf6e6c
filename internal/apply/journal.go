package apply

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gofrs/flock"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/durable"
	"github.com/paddock-sandbox/paddock/internal/paths"
)

// In the installation's folder, under a key made from the project's path:
//
//	applies/KEY.lock     held by whoever applies or recovers
//	applies/KEY.json     the journal, while an apply is unfinished
//	applies/KEY.stage/   N.new and N.old for step N
//
// If that is on another file system, the stage is a hidden folder in the project.
const (
	journalFormat = 1
	journalSuffix = ".json"
	stagePrefix   = ".paddock-apply-"
	lockPoll      = 50 * time.Millisecond
	lockPatience  = 30 * time.Second
)

type phase string

const (
	staging  phase = "staging"  // the project is untouched
	changing phase = "changing" // some steps may have been taken
	applied  phase = "applied"  // all have, and are on the disk
)

type stepKind string

const (
	removeFile   stepKind = "remove"
	removeFolder stepKind = "rmdir"
	makeFolder   stepKind = "mkdir"
	writeFile    stepKind = "write"
)

type step struct {
	Kind   stepKind         `json:"kind"`
	Path   api.Text         `json:"path"`
	Before *api.FileVersion `json:"before,omitempty"`
	After  *api.FileVersion `json:"after,omitempty"`
	// Mode is that of a folder to be removed.
	Mode fs.FileMode `json:"mode,omitempty"`
}

// Receipt is what the daemon must be told once a review has been applied.
type Receipt struct {
	Sandbox string     `json:"sandbox"`
	Review  string     `json:"review"`
	Except  []api.Text `json:"except,omitempty"`
}

type journal struct {
	Format  int      `json:"format"`
	Folder  api.Text `json:"folder"`
	Stage   api.Text `json:"stage"`
	Phase   phase    `json:"phase"`
	Receipt Receipt  `json:"receipt"`
	Steps   []step   `json:"steps"`
}

func (j *journal) staged(n int) string { return filepath.Join(string(j.Stage), strconv.Itoa(n)+".new") }

func (j *journal) backup(n int) string { return filepath.Join(string(j.Stage), strconv.Itoa(n)+".old") }

func journalsDir(dirs paths.Dirs) string { return filepath.Join(dirs.Data, "applies") }

func (f *Folder) key() string {
	sum := sha256.Sum256([]byte(f.path))
	return hex.EncodeToString(sum[:8])
}

func (f *Folder) statePath(suffix string) string {
	return filepath.Join(journalsDir(f.dirs), f.key()+suffix)
}

// hiddenName is for the stage when it is in the project, and for a file on its way between file systems.
func (f *Folder) hiddenName(suffix string) string { return stagePrefix + f.key() + suffix }

func (f *Folder) lock(ctx context.Context) (unlock func(), err error) {
	if err := os.MkdirAll(journalsDir(f.dirs), 0o700); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, lockPatience)
	defer cancel()
	lock := flock.New(f.statePath(".lock"))
	if _, err = lock.TryLockContext(ctx, lockPoll); errors.Is(err, context.DeadlineExceeded) {
		err = api.Errorf(api.Unavailable, "another `paddock apply` is at work in %s", f.path).WithHint("Try again when it has ended.")
	}
	return func() { _ = lock.Unlock() }, err
}

func (f *Folder) save(j *journal, next phase) error {
	record := *j
	record.Phase = next
	data, err := json.Marshal(record)
	if err == nil {
		err = durable.WriteFile(f.statePath(journalSuffix), data)
	}
	if err != nil {
		return fmt.Errorf("writing the journal: %w", err)
	}
	j.Phase = next
	checkpoint()
	return nil
}

func readJournal(name string) (*journal, error) {
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	j := &journal{}
	if err := json.Unmarshal(data, j); err != nil || j.Format != journalFormat {
		return j, api.Errorf(api.Unsupported, "the journal of an unfinished apply, %s, is damaged or from a newer Paddock", name).
			WithHint("Upgrade Paddock. Or check the project by hand, and delete the journal.")
	}
	return j, nil
}

// forget removes the stage, and then the journal.
func (f *Folder) forget(j *journal) error {
	if err := os.RemoveAll(string(j.Stage)); err != nil {
		return err
	}
	checkpoint()
	if err := os.Remove(f.statePath(journalSuffix)); err != nil {
		return err
	}
	return durable.Flush(journalsDir(f.dirs))
}

// checkpoint marks each moment between two writes. Tests kill the process at it.
var checkpoint = func() {}
