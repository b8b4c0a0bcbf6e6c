package netlog

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/paddock-sandbox/paddock/api"
)

const reasonFull = "they were the oldest, and the log is full"

// Reader reads a log from its oldest entry on, while it is written too.
type Reader struct {
	folder folder
	query  api.NetLogQuery
	// segment and offset are where the next entry begins. Segment 0 is before the start.
	segment int
	offset  int64
}

// NewReader returns a reader of the log that Find has named.
func NewReader(dir, id string, query api.NetLogQuery) *Reader {
	return &Reader{folder: folder(filepath.Join(dir, id)), query: query}
}

// Read calls each with the entries that have been added since the last call.
func (r *Reader) Read(each func(api.NetEvent) error) error {
	numbers, err := r.folder.segments()
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	numbers = slices.DeleteFunc(numbers, func(number int) bool { return number < r.segment })
	for _, number := range numbers {
		if err == nil {
			err = r.readSegment(number, each)
		}
	}
	return err
}

func (r *Reader) readSegment(number int, each func(api.NetEvent) error) error {
	file, err := os.Open(r.folder.segment(number))
	if errors.Is(err, fs.ErrNotExist) {
		return nil // it has just been discarded, and the next one says so
	} else if err != nil {
		return err
	}
	defer file.Close()
	var lost []api.NetEvent
	if number != r.segment {
		if lost, err = r.lostBefore(number); err != nil {
			return err
		}
		r.segment, r.offset = number, 0
	}
	lines := bufio.NewReaderSize(io.NewSectionReader(file, r.offset, 1<<62), 64<<10)
	wanted := []byte(`"verdict":"` + r.query.Verdict)
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil // the rest of a line may be on its way
		} else if err != nil {
			return err
		}
		r.offset += int64(len(line))
		var event api.NetEvent
		if lost == nil && !bytes.Contains(line, wanted) || json.Unmarshal(line, &event) != nil {
			continue // a power cut can tear a line
		}
		for _, entry := range append(lost, event) {
			entry.Time = event.Time
			if err := r.emit(entry, each); err != nil {
				return err
			}
		}
		lost = nil
	}
}

func (r *Reader) emit(event api.NetEvent, each func(api.NetEvent) error) error {
	if event.Time.Before(r.query.Since) || r.query.Verdict != "" && event.Verdict != r.query.Verdict {
		return nil
	}
	return each(event)
}

// lostBefore tells of the entries that were discarded before the reader came to them.
func (r *Reader) lostBefore(number int) (notes []api.NetEvent, err error) {
	if r.segment != 0 {
		if _, err := os.Stat(r.folder.segment(r.segment)); err == nil && number == r.segment+1 {
			return nil, nil
		}
		for _, verdict := range []api.NetVerdict{api.NetAllow, api.NetDeny} {
			notes = append(notes, api.NetEvent{Kind: api.NetDropped, Verdict: verdict, Reason: "entries were dropped before they could be read"})
		}
		return notes, nil
	}
	info, err := r.folder.info()
	if api.IsKind(err, api.Unsupported) {
		return nil, err
	}
	if info.LostAllowed > 0 {
		notes = append(notes, droppedEvent(api.NetAllow, info.LostAllowed, reasonFull))
	}
	if info.LostDenied > 0 {
		notes = append(notes, droppedEvent(api.NetDeny, info.LostDenied, reasonFull))
	}
	return notes, nil
}
