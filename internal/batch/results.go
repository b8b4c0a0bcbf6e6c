package batch

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/durable"
	"github.com/paddock-sandbox/paddock/internal/paths"
)

const resultVersion = 1

// Outcome is what became of a task.
type Outcome string

// The outcomes. The first three are the task's own, and final.
const (
	Passed   Outcome = "passed"
	Failed   Outcome = "failed"
	TimedOut Outcome = "timed_out"
	Refused  Outcome = "refused" // it asks for what cannot be had, such as an image that does not exist
	Errored  Outcome = "error"   // Paddock failed, on every attempt
)

// Outcomes lists them all.
var Outcomes = []Outcome{Passed, Failed, TimedOut, Refused, Errored}

// Final reports whether the task has been judged, and so is never run again.
func (o Outcome) Final() bool { return o == Passed || o == Failed || o == TimedOut }

// Result is one line of a results file.
type Result struct {
	Version int     `json:"version"`
	ID      string  `json:"id"`
	Outcome Outcome `json:"result"`
	Reason  string  `json:"reason,omitempty"`
	Line    int     `json:"line"`
	Digest  string  `json:"digest"`
	// Attempts counts those of this run of the batch, and Retried says why each earlier one was lost.
	Attempts   int             `json:"attempts"`
	Retried    []string        `json:"retried,omitempty"`
	Sandbox    string          `json:"sandbox,omitempty"`
	StartedAt  time.Time       `json:"started_at"`
	DurationMS int64           `json:"duration_ms"`
	Command    *Step           `json:"command,omitempty"`
	Check      *Step           `json:"check,omitempty"`
	Metadata   json.RawMessage `json:"metadata,omitempty"`
}

// Step is how a task's command or check ended.
type Step struct {
	api.Exit
	// Output is the end of both streams, and OmittedBytes how much came before it.
	Output       string `json:"output"`
	OmittedBytes int64  `json:"omitted_bytes,omitempty"`
}

// Results is the file of results, which is also all that a batch needs to resume.
type Results struct {
	// Path is absolute, and has no links in it.
	Path string
	// Earlier holds the outcomes of the tasks that are done already, by id.
	Earlier map[string]Outcome

	file *os.File
	lock *flock.Flock
}

// OpenResults takes the file for this batch alone. It drops the lines of those tasks that are to run again.
func OpenResults(path string, tasks []*Task) (_ *Results, err error) {
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, api.Errorf(api.Invalid, "%s is not a plain file", path).WithHint("Name one with --results. With --json, results go to stdout too.")
	}
	path = paths.Real(path)
	r := &Results{Path: path, Earlier: map[string]Outcome{}, lock: flock.New(path + ".lock")}
	if locked, err := r.lock.TryLock(); err != nil {
		return nil, api.Errorf(api.Invalid, "cannot keep the results: %w", err).WithHint("Name another file with --results.")
	} else if !locked {
		return nil, api.Errorf(api.Conflict, "another batch is writing to %s", path).WithHint("Wait for it, or name another file with --results.")
	}
	if err = r.load(tasks); err == nil {
		r.file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	}
	if err != nil {
		return nil, errors.Join(err, r.unlock())
	}
	return r, nil
}

func (r *Results) load(tasks []*Task) error {
	data, err := os.ReadFile(r.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	byID := map[string]*Task{}
	for _, task := range tasks {
		byID[task.ID] = task
	}
	var kept []byte
	number := 0
	for raw := range bytes.Lines(data) {
		number++
		line := bytes.TrimSpace(bytes.TrimPrefix(raw, []byte("\uFEFF")))
		var result Result
		readable := json.Unmarshal(line, &result) == nil
		switch task := byID[result.ID]; {
		case len(line) == 0, !readable && isTorn(raw):
			continue
		case !readable || result.Version != resultVersion || result.Digest == "":
			return api.Errorf(api.Invalid, "%s: line %d is not a result that this version of Paddock wrote", r.Path, number).
				WithHint("Remove the line, or name another file with --results.")
		case task == nil: // it may be a task of another file
		case !result.Outcome.Final():
			continue
		case task.Digest != result.Digest:
			return api.Errorf(api.Conflict, "the task %q on line %d has changed since it was run", task.ID, task.Line).
				WithHint("To run it again, remove line %d of %s. To run all again, name another file with --results.", number, r.Path)
		default:
			r.Earlier[result.ID] = result.Outcome
		}
		kept = append(append(kept, line...), '\n')
	}
	if bytes.Equal(kept, data) {
		return nil
	}
	info, err := os.Stat(r.Path)
	if err != nil {
		return err
	}
	return cmp.Or(durable.WriteFile(r.Path, kept), os.Chmod(r.Path, info.Mode()))
}

// isTorn knows the last line of a batch that was killed as it wrote.
func isTorn(line []byte) bool {
	start := fmt.Appendf(nil, `{"version":%d,"id":`, resultVersion)
	return !bytes.HasSuffix(line, []byte("\n")) && (bytes.HasPrefix(line, start) || bytes.HasPrefix(start, line))
}

// add returns once the result is on the disk. Callers take turns.
func (r *Results) add(result *Result) error {
	line, err := json.Marshal(result)
	if err == nil {
		_, err = r.file.Write(append(line, '\n'))
	}
	if err = cmp.Or(err, r.file.Sync()); err != nil {
		return api.Errorf(api.Exhausted, "cannot keep the result of %q: %w", result.ID, err).WithHint("Make room, and run the same command to go on.")
	}
	return nil
}

// Close lets another batch have the file.
func (r *Results) Close() error { return errors.Join(r.file.Close(), r.unlock()) }

func (r *Results) unlock() error {
	_ = os.Remove(r.lock.Path()) // Windows keeps an open file, which does no harm
	return r.lock.Unlock()
}
