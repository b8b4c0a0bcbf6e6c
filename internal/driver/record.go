package driver

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// WriteRecord stores how a later daemon finds a run's processes. It needs no sync:
// what it names does not outlive the host's kernel.
func WriteRecord(path string, record any) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

// ReadRecord reads a record whose "version" field must be version. It returns ErrGone for a
// missing or partial one, since processes wait for theirs to be whole and end if it never is.
func ReadRecord[R any](path string, version int) (record R, err error) {
	var head struct {
		Version int `json:"version"`
	}
	data, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist), err == nil && errors.Join(json.Unmarshal(data, &record), json.Unmarshal(data, &head)) != nil:
		return record, ErrGone
	case err == nil && head.Version != version:
		return record, fmt.Errorf("the sandbox was started by a newer Paddock (format %d)", head.Version)
	}
	return record, err
}
