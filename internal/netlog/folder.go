package netlog

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	formatVersion = 1
	infoName      = "info.json"
	segmentSuffix = ".jsonl"

	// The logs of removed sandboxes are kept up to these totals.
	maxOldLogs  = 1000
	maxOldBytes = 256 << 20
)

// Dir is the folder of all logs in an installation's data folder.
func Dir(dataDir string) string { return filepath.Join(dataDir, "netlogs") }

// folder is the path of one log.
type folder string

type info struct {
	Version   int       `json:"version"`
	Name      string    `json:"name,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	// These count the entries of discarded segments.
	LostAllowed int64 `json:"lost_allowed,omitempty"`
	LostDenied  int64 `json:"lost_denied,omitempty"`
}

func createFolder(dir, id, name string) (folder, error) {
	f := folder(filepath.Join(dir, id))
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return f, err
	}
	if _, err := f.info(); err == nil || api.IsKind(err, api.Unsupported) {
		return f, err
	}
	return f, f.setInfo(info{Version: formatVersion, Name: name, CreatedAt: time.Now().UTC()})
}

func (f folder) info() (i info, err error) {
	data, err := os.ReadFile(filepath.Join(string(f), infoName))
	if err == nil {
		err = json.Unmarshal(data, &i)
	}
	if err == nil && i.Version != formatVersion {
		err = api.Errorf(api.Unsupported, "the network log in %s is from a newer Paddock", f).WithHint("Upgrade Paddock.")
	}
	return i, err
}

// setInfo does not wait for the disk, which would slow every create. A file
// that a power cut has torn is written anew by Open.
func (f folder) setInfo(i info) error {
	data, err := json.Marshal(i)
	if err != nil {
		return err
	}
	name := filepath.Join(string(f), infoName)
	if err := os.WriteFile(name+".new", data, 0o600); err != nil {
		return err
	}
	return os.Rename(name+".new", name)
}

func (f folder) segment(number int) string {
	return filepath.Join(string(f), fmt.Sprintf("%08d%s", number, segmentSuffix))
}

// segments lists the numbers of the segments, oldest first.
func (f folder) segments() (numbers []int, err error) {
	entries, err := os.ReadDir(string(f))
	for _, entry := range entries {
		if number, err := strconv.Atoi(strings.TrimSuffix(entry.Name(), segmentSuffix)); err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

// Find returns the id of the log with this id, or else of the newest with this name.
func Find(dir, ref string) (id string, found bool) {
	entries, _ := os.ReadDir(dir) // with no folder there are no logs
	if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == ref }) {
		return ref, true
	}
	var newest time.Time
	for _, entry := range entries {
		i, err := folder(filepath.Join(dir, entry.Name())).info()
		if err == nil && ref != "" && i.Name == ref && i.CreatedAt.After(newest) {
			id, newest = entry.Name(), i.CreatedAt
		}
	}
	return id, id != ""
}

// Prune removes the oldest logs of sandboxes that no longer exist, until the rest are within bounds.
func Prune(dir string, exists func(id string) bool) error {
	return prune(dir, exists, maxOldLogs, maxOldBytes)
}

func prune(dir string, exists func(id string) bool, maxLogs int, maxBytes int64) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var old []usage
	for _, entry := range entries {
		if !exists(entry.Name()) {
			old = append(old, folder(filepath.Join(dir, entry.Name())).usage())
		}
	}
	slices.SortFunc(old, func(a, b usage) int { return b.written.Compare(a.written) })
	var total int64
	for i, each := range old {
		if total += each.bytes; i >= maxLogs || total > maxBytes {
			err = errors.Join(err, os.RemoveAll(string(each.folder)))
		}
	}
	return err
}

type usage struct {
	folder  folder
	bytes   int64
	written time.Time
}

func (f folder) usage() usage {
	u := usage{folder: f}
	entries, _ := os.ReadDir(string(f)) // one that cannot be read counts as the oldest
	for _, entry := range entries {
		if stat, err := entry.Info(); err == nil {
			if u.bytes += stat.Size(); stat.ModTime().After(u.written) {
				u.written = stat.ModTime()
			}
		}
	}
	return u
}
