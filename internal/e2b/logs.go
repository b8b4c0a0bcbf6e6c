//go:build linux

package e2b

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/httpjson"
	"github.com/paddock-sandbox/paddock/internal/netlog"
)

const maxLogEntries = 1000

type logEntry struct {
	Timestamp time.Time         `json:"timestamp"`
	Level     string            `json:"level"`
	Message   string            `json:"message"`
	Fields    map[string]string `json:"fields"`
}

type logLine struct {
	Timestamp time.Time `json:"timestamp"`
	Line      string    `json:"line"`
}

var errPageFull = errors.New("the page is full")

// readLog returns a sandbox's start and its use of the network, from the time in the parameter named from.
func (s *Server) readLog(r *http.Request, o owned, from string) ([]logEntry, error) {
	q := readQuery(r, from, "limit")
	since, limit := time.UnixMilli(q.number(from, 0, math.MaxInt64)), int(q.number("limit", maxLogEntries, maxLogEntries))
	entries := []logEntry{}
	if q.err != nil {
		return nil, q.err
	}
	if !o.CreatedAt.Before(since) && limit > 0 {
		entries = append(entries, logEntry{o.CreatedAt, "info", "Sandbox created from " + o.state.TemplateID, map[string]string{"logger": "sandbox"}})
	}
	s.Sandboxes.FlushNetLog(o.ID)
	err := netlog.NewReader(netlog.Dir(s.Sandboxes.Dirs.Data), o.ID, api.NetLogQuery{Since: since}).Read(func(event api.NetEvent) error {
		if len(entries) >= limit {
			return errPageFull
		}
		entries = append(entries, entryOf(event))
		return nil
	})
	if errors.Is(err, errPageFull) {
		err = nil
	}
	return entries, err
}

func entryOf(event api.NetEvent) logEntry {
	level, to := "info", event.Host
	if event.Verdict == api.NetDeny {
		level = "warn"
	}
	if event.Port != 0 {
		to = fmt.Sprintf("%s:%d", to, event.Port)
	}
	message := fmt.Sprintf("%s %s %s %s%s: %s", event.Verdict, event.Kind, event.Method, to, event.Path, event.Reason)
	return logEntry{event.Time, level, strings.Join(strings.Fields(message), " "), map[string]string{"logger": "network"}}
}

func (s *Server) logs(w http.ResponseWriter, r *http.Request, o owned) error {
	entries, err := s.readLog(r, o, "start")
	if err != nil {
		return err
	}
	lines := make([]logLine, len(entries))
	for i, entry := range entries {
		// The CLI reads each line as JSON.
		line, _ := json.Marshal(map[string]string{"level": entry.Level, "message": entry.Message, "logger": entry.Fields["logger"]})
		lines[i] = logLine{entry.Timestamp, string(line)}
	}
	return httpjson.Write(w, http.StatusOK, map[string]any{"logs": lines, "logEntries": entries})
}

func (s *Server) logsV2(w http.ResponseWriter, r *http.Request, o owned) error {
	entries, err := s.readLog(r, o, "cursor")
	if err != nil {
		return err
	}
	return httpjson.Write(w, http.StatusOK, map[string]any{"logs": entries})
}
