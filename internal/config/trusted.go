package config

import (
	"path/filepath"

	"github.com/paddock-sandbox/paddock/api"
)

// LoadTrusted reads a file that the user has named, and so needs no approval.
func LoadTrusted(path string) (Settings, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	settings, found, err := readFile(Keys, path)
	if err == nil && !found {
		err = api.Errorf(api.Invalid, "there is no file %s", path).WithHint("--config takes a file in the format of %s.", FileName)
	}
	return settings, err
}
