package config

import (
	"os"

	"github.com/paddock-sandbox/paddock/api"
)

// ReadTOMLText returns the text of any TOML file of the user's, with the tolerance
// and the messages that paddock.toml gets.
func ReadTOMLText(path string) (string, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return "", api.Errorf(api.Invalid, "%s is not a plain file", path).WithHint("Remove it, or put a file in its place.")
	}
	text, err := readText(path)
	if err != nil {
		return "", err
	}
	return validTOML(path, text)
}
