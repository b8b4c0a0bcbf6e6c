// Package netlog keeps what each sandbox tried to reach.
//
// A log is a folder, named by the sandbox's id, that outlives the sandbox. It
// holds info.json and numbered segments with one JSON api.NetEvent a line.
// Entries go straight to the file, so readers need nothing from the writer and
// a killed daemon loses none.
package netlog

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	maxFieldBytes = 512
	maxSecrets    = 32
	// noteDelay is how long dropped entries are counted before the log says so.
	noteDelay = time.Second
)

// bounds limit one log. Allowed and refused entries are rated apart, so that a
// flood of refusals cannot hide what got out.
type bounds struct {
	segmentBytes int64
	segments     int
	perSecond    rate.Limit
	burst        int
}

var usualBounds = bounds{segmentBytes: 4 << 20, segments: 16, perSecond: 1000, burst: 20_000}

// Log writes the entries of one sandbox. It is safe for concurrent use; a
// sandbox must have only one open at a time.
type Log struct {
	folder folder
	bounds bounds

	mu              sync.Mutex
	allowed, denied allowance
	note            *time.Timer // set while there are dropped entries to tell of
	file            *os.File    // the last segment; nil until it is needed
	size            int64
	closed, failing bool
}

// allowance is the rate left to the entries with one verdict.
type allowance struct {
	limiter *rate.Limiter
	dropped int64
}

// Open starts or continues the log of a sandbox, in the folder of all logs (see Dir).
func Open(dir, id, name string) (*Log, error) { return open(dir, id, name, usualBounds) }

func open(dir, id, name string, b bounds) (*Log, error) {
	f, err := createFolder(dir, id, name)
	if err != nil {
		return nil, fmt.Errorf("opening the network log: %w", err)
	}
	return &Log{
		folder: f, bounds: b,
		allowed: allowance{limiter: rate.NewLimiter(b.perSecond, b.burst)},
		denied:  allowance{limiter: rate.NewLimiter(b.perSecond, b.burst)},
	}, nil
}

// Record adds an entry, with the present time unless it has one. It cuts and
// escapes the entry's text, which may be a guest's, and drops a path's query.
func (l *Log) Record(event api.NetEvent) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return
	}
	share := &l.allowed
	if event.Verdict != api.NetAllow {
		event.Verdict, share = api.NetDeny, &l.denied
	}
	if share.limiter.Allow() && l.write(clean(event)) {
		return
	}
	share.dropped++
	if l.note == nil {
		l.note = time.AfterFunc(noteDelay, l.Flush)
	}
}

// Flush writes down how many entries were dropped, without waiting for the usual second.
func (l *Log) Flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.noteDropped()
}

func (l *Log) noteDropped() {
	if l.note != nil {
		l.note.Stop()
		l.note = nil
	}
	for verdict, share := range map[api.NetVerdict]*allowance{api.NetAllow: &l.allowed, api.NetDeny: &l.denied} {
		if share.dropped > 0 && !l.closed && l.write(droppedEvent(verdict, share.dropped, "they came faster than the log takes them")) {
			share.dropped = 0
		}
	}
}

func droppedEvent(verdict api.NetVerdict, count int64, why string) api.NetEvent {
	return api.NetEvent{Kind: api.NetDropped, Verdict: verdict, Dropped: count, Reason: fmt.Sprintf("%d entries were dropped: %s", count, why)}
}

// Close ends the writing. Later entries are ignored.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.noteDropped()
	l.closed = true
	return l.closeFile()
}

func (l *Log) closeFile() (err error) {
	if l.file != nil {
		err = l.file.Close()
		l.file = nil
	}
	return err
}

func (l *Log) write(event api.NetEvent) bool {
	if event.Time.IsZero() {
		event.Time = time.Now()
	}
	event.Time = event.Time.UTC()
	line, err := json.Marshal(event)
	if err == nil && (l.file == nil || l.size >= l.bounds.segmentBytes) {
		err = l.openSegment()
	}
	if err == nil {
		_, err = l.file.Write(append(line, '\n'))
		l.size += int64(len(line)) + 1
	}
	if err != nil {
		if !l.failing {
			slog.Error("cannot write the network log", "folder", l.folder, "error", err)
		}
		_ = l.closeFile() // opening it again ends a torn line
	}
	l.failing = err != nil
	return err == nil
}

// openSegment opens the last segment, or a new one if that is full.
func (l *Log) openSegment() error {
	numbers, err := l.folder.segments()
	if err = errors.Join(err, l.closeFile()); err != nil {
		return err
	}
	last := 1
	if len(numbers) > 0 {
		last = numbers[len(numbers)-1]
	}
	if stat, err := os.Stat(l.folder.segment(last)); err == nil && stat.Size() >= l.bounds.segmentBytes {
		last++
		for ; len(numbers) >= l.bounds.segments; numbers = numbers[1:] {
			if err := l.folder.discard(numbers[0]); err != nil {
				return err
			}
		}
	}
	if l.file, err = os.OpenFile(l.folder.segment(last), os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600); err != nil {
		return err
	}
	stat, err := l.file.Stat()
	if err != nil {
		return err
	}
	l.size = stat.Size()
	var end [1]byte
	if _, err := l.file.ReadAt(end[:], l.size-1); err == nil && end[0] != '\n' {
		_, err = l.file.WriteString("\n")
		return err
	}
	return nil
}

// discard removes a segment, and adds its entries to those that the log admits to having lost.
func (f folder) discard(number int) error {
	data, err := os.ReadFile(f.segment(number))
	if err != nil {
		return err
	}
	info, err := f.info()
	if err != nil {
		return err
	}
	for line := range bytes.Lines(data) {
		count := int64(1)
		if note := (api.NetEvent{}); bytes.Contains(line, []byte(`"dropped":`)) && json.Unmarshal(line, &note) == nil {
			count = note.Dropped
		}
		if bytes.Contains(line, []byte(`"verdict":"allow"`)) {
			info.LostAllowed += count
		} else {
			info.LostDenied += count
		}
	}
	// Removing comes first, since it makes room on a full disk.
	return errors.Join(os.Remove(f.segment(number)), f.setInfo(info))
}

func clean(e api.NetEvent) api.NetEvent {
	e.Path, _, _ = strings.Cut(e.Path, "?")
	e.Secrets = slices.Clone(e.Secrets[:min(len(e.Secrets), maxSecrets)])
	for i := range e.Secrets {
		e.Secrets[i] = printable(e.Secrets[i])
	}
	for _, field := range []*string{&e.Host, &e.Rule, &e.Reason, &e.Protocol, &e.Address, &e.Method, &e.Path, &e.Error} {
		*field = printable(*field)
	}
	return e
}

// printable leaves nothing that a terminal would act on, even after `jq -r`.
func printable(text string) string {
	if len(text) <= maxFieldBytes && !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var out strings.Builder
	for i := range len(text) {
		switch c := text[i]; {
		case out.Len() >= maxFieldBytes:
			return out.String() + cutMark
		case c < ' ' || c > '~':
			fmt.Fprintf(&out, "%%%02X", c)
		default:
			out.WriteByte(c)
		}
	}
	return out.String()
}

// cutMark ends a field that was too long.
const cutMark = "[...]"
