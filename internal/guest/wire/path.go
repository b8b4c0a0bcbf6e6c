package wire

import (
	"cmp"
	"strings"
)

// ResolvePath makes a path in the guest absolute. It starts from the folder
// start, or from home after "~". It is not cleaned: a final "/" or "/." has a meaning.
func ResolvePath(path, start, home string) string {
	switch {
	case strings.HasPrefix(path, "/"):
		return path
	case path == "~":
		return strings.TrimSuffix(home, "/") + "/."
	case strings.HasPrefix(path, "~/"):
		return strings.TrimSuffix(home, "/") + "/" + cmp.Or(path[2:], ".")
	}
	return strings.TrimSuffix(start, "/") + "/" + cmp.Or(path, ".")
}
