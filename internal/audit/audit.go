// Package audit records who changed what. Each team has files of its own, so
// that no one can push another's entries out of the log.
//
//	v1/operator.jsonl      an api.AuditEvent a line, from the socket or an operator's key
//	v1/team-NAME.jsonl     from a team's keys
//	v1/token-NAME.jsonl    from its tokens and signed URLs, which it may have given to strangers
//	v1/token.jsonl         from anyone else
//	v1/*.jsonl.old         the file before
package audit

import (
	"bufio"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	defaultFileBytes = 8 << 20
	oldSuffix        = ".old"
)

// Log is safe for concurrent use.
type Log struct {
	dir       string
	fileBytes int64

	mu sync.Mutex
}

// New returns the log in dir, which is made at the first entry.
func New(dir string) *Log { return &Log{dir: filepath.Join(dir, "v1"), fileBytes: defaultFileBytes} }

func fileOf(event api.AuditEvent) string {
	switch {
	case event.Team != "" && event.Key != "":
		return "team-" + event.Team + ".jsonl"
	case event.Team != "":
		return "token-" + event.Team + ".jsonl"
	case event.Remote == Local, event.Key != "":
		return "operator.jsonl"
	}
	return "token.jsonl"
}

// Add appends an entry. It outlasts the daemon's death, but the last few may not outlast a power cut.
func (l *Log) Add(event api.AuditEvent) error {
	line, err := json.Marshal(event)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	path := filepath.Join(l.dir, fileOf(event))
	if info, missing := os.Stat(path); missing != nil {
		err = os.MkdirAll(l.dir, 0o700)
	} else if info.Size()+int64(len(line)) >= l.fileBytes {
		err = os.Rename(path, path+oldSuffix)
	}
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if endsMidLine(file) {
		line = append([]byte{'\n'}, line...)
	}
	_, err = file.Write(append(line, '\n'))
	return errors.Join(err, file.Close())
}

// endsMidLine finds what a full disk or a power cut has left.
func endsMidLine(file *os.File) bool {
	info, err := file.Stat()
	if err != nil || info.Size() == 0 {
		return false
	}
	var last [1]byte
	_, err = file.ReadAt(last[:], info.Size()-1)
	return err == nil && last[0] != '\n'
}

// Read returns the latest entries that match, oldest first.
func (l *Log) Read(query api.AuditQuery) ([]api.AuditEvent, error) {
	files, err := l.open(query.Team)
	defer func() {
		for _, file := range files {
			file.Close()
		}
	}()
	events := []api.AuditEvent{}
	for _, file := range files {
		lines := bufio.NewScanner(file)
		for lines.Scan() {
			var event api.AuditEvent
			if json.Unmarshal(lines.Bytes(), &event) == nil && !event.Time.Before(query.Since) {
				events = append(events, event)
			}
		}
		err = errors.Join(err, lines.Err())
		slices.SortStableFunc(events, func(a, b api.AuditEvent) int { return a.Time.Compare(b.Time) })
		if query.Limit > 0 && len(events) > query.Limit {
			events = slices.Delete(events, 0, len(events)-query.Limit)
		}
	}
	return events, err
}

// open takes all files at one moment, so that reading them need not hold up changes.
func (l *Log) open(team string) (files []*os.File, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	entries, err := os.ReadDir(l.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range slices.Backward(entries) {
		if _, owner, _ := strings.Cut(strings.TrimSuffix(entry.Name(), oldSuffix), "-"); team != "" && owner != team+".jsonl" {
			continue
		}
		file, err := os.Open(filepath.Join(l.dir, entry.Name()))
		if err != nil {
			return files, err
		}
		files = append(files, file)
	}
	return files, err
}
