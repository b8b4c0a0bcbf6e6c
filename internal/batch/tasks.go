// Package batch runs a file of tasks, each in a fresh sandbox, and keeps one result for each.
package batch

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
)

const (
	maxFileBytes = 256 << 20
	// maxFaults is how many bad lines one message names.
	maxFaults = 20
)

// Task is one line of a tasks file.
type Task struct {
	ID   string
	Line int
	// Digest changes with what the line asks for, and not with how or where it is written.
	Digest string

	Command, Check    []string
	Files, CheckFiles []File
	Settings          config.Settings
	Metadata          json.RawMessage
}

// ReadTasks reads a whole file, or names its bad lines. Check may find fault with a task that is well formed.
func ReadTasks(path string, check func(*Task) error) ([]*Task, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	var tasks []*Task
	var faults []string
	lineOf, copies := map[string]int{}, map[string]int{}
	number := 0
	for line := range strings.Lines(text) {
		if number++; strings.TrimSpace(line) == "" {
			continue
		}
		task, err := parseTask(strings.TrimSpace(line), filepath.Dir(path))
		if err == nil {
			task.Line, task.Digest = number, task.digest()
			if task.ID == "" { // the line's number would not survive an edit above it
				copies[task.Digest]++
				task.ID = fmt.Sprintf("%s-%d", task.Digest[:8], copies[task.Digest])
			}
			if first, taken := lineOf[task.ID]; taken {
				err = fmt.Errorf("line %d has the id %q already", first, task.ID)
			} else {
				lineOf[task.ID], err = number, check(task)
			}
		}
		if err != nil {
			faults = append(faults, fmt.Sprintf("%s: line %d: %.400s", path, number, err))
		}
		tasks = append(tasks, task)
	}
	switch {
	case len(faults) > 0:
		return nil, refusal(faults)
	case len(tasks) == 0:
		return nil, refusal([]string{path + " has no tasks"})
	}
	return tasks, nil
}

func refusal(faults []string) error {
	if more := len(faults) - maxFaults; more > 0 {
		faults = append(faults[:maxFaults], fmt.Sprintf("and %d more", more))
	}
	return api.Errorf(api.Invalid, "nothing was started:\n  %s", strings.Join(faults, "\n  ")).
		WithHint(`Each line is one JSON object, such as {"id": "sum", "command": "echo 3 >out", "check": "grep 3 out"}.`)
}

func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", api.Errorf(api.Invalid, "cannot read the tasks: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	switch {
	case err != nil:
		return "", api.Errorf(api.Invalid, "cannot read the tasks: %w", err)
	case len(data) > maxFileBytes:
		return "", api.Errorf(api.Invalid, "%s is larger than 256 MiB", path).WithHint(`Split it, or keep large files beside it as {"from": "PATH"}.`)
	}
	return config.DecodeText(path, data)
}

func (t *Task) digest() string {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q%q", t.Command, t.Check)
	for i, files := range [][]File{t.Files, t.CheckFiles} {
		for _, file := range files {
			fmt.Fprintf(hash, "%d%q%q%t%q", i, file.Path, file.From, file.Executable, file.Content)
		}
	}
	for _, setting := range t.Settings {
		fmt.Fprintf(hash, "%q%q", setting.Key.Name, setting.Value)
	}
	return hex.EncodeToString(hash.Sum(nil)[:8])
}

func parseTask(line, folder string) (*Task, error) {
	if err := checkSyntax(line); err != nil {
		return nil, err
	}
	t := &Task{}
	setting := func(key *config.Key) reader { return func(value json.RawMessage) error { return t.set(key, value) } }
	err := fields{
		"id":          t.readID,
		"command":     commandInto(&t.Command),
		"check":       commandInto(&t.Check),
		"files":       filesInto(&t.Files, folder),
		"check_files": filesInto(&t.CheckFiles, folder),
		"image":       setting(config.Image),
		"user":        setting(config.User),
		"workdir":     setting(config.Workdir),
		"env":         t.readEnv,
		"metadata":    func(value json.RawMessage) error { t.Metadata = value; return nil },
		"limits": fields{
			"cpus": setting(config.CPUs), "memory": setting(config.Memory), "disk": setting(config.Disk),
			"pids": setting(config.PIDs), "timeout": setting(config.Timeout),
		}.read,
		"policy": fields{
			"allow": setting(config.Allow), "deny": setting(config.Deny), "secrets": setting(config.Secret), "isolation": setting(config.Isolation),
		}.read,
	}.read(json.RawMessage(line))
	switch {
	case err == nil && t.Command == nil:
		err = errors.New(`there is no "command"`)
	case err == nil && t.Check == nil && t.CheckFiles != nil:
		err = errors.New(`"check_files" has no use without a "check"`)
	}
	return t, err
}

func (t *Task) readID(value json.RawMessage) (err error) {
	const longest = 256
	if t.ID, err = scalar(whole(value)); err == nil && (t.ID == "" || len(t.ID) > longest) {
		err = fmt.Errorf("it takes 1 to %d bytes", longest)
	}
	return err
}

// set takes one value or, for a key that is a list, several.
func (t *Task) set(key *config.Key, value json.RawMessage) error {
	var values []json.RawMessage
	if !key.List || json.Unmarshal(value, &values) != nil {
		values = []json.RawMessage{value}
	}
	for _, each := range values {
		text, err := scalar(whole(each))
		if err = cmp.Or(err, t.add(key, text)); err != nil {
			return err
		}
	}
	return nil
}

func (t *Task) add(key *config.Key, text string) error {
	value, err := key.Parse(text, ".")
	t.Settings = append(t.Settings, config.Setting{Key: key, Value: value})
	return err
}

// readEnv takes values alone: a task cannot ask for one of the caller's variables.
func (t *Task) readEnv(value json.RawMessage) error {
	return eachMember(value, func(name string, value json.RawMessage) error {
		if strings.Contains(name, "=") {
			return errors.New("that is not a variable's name")
		}
		text, err := scalar(value)
		return cmp.Or(err, t.add(config.Env, name+"="+text))
	})
}

func commandInto(argv *[]string) reader {
	const longest = 128<<10 - 1 // Linux's limit
	return func(value json.RawMessage) error {
		var script string
		var words []*string
		switch {
		case json.Unmarshal(value, &script) == nil && strings.TrimSpace(script) != "":
			*argv = []string{"/bin/sh", "-c", script}
		case json.Unmarshal(value, &words) == nil && len(words) > 0 && !slices.Contains(words, nil) && *words[0] != "":
			for _, word := range words {
				*argv = append(*argv, *word)
			}
		default:
			return errors.New("write a shell command as a string, or a program and its arguments as a list of strings")
		}
		if slices.ContainsFunc(*argv, func(word string) bool { return len(word) > longest || strings.Contains(word, "\x00") }) {
			return errors.New(`a command or an argument cannot hold a zero byte or reach 128 KiB; put it in "files"`)
		}
		return nil
	}
}
