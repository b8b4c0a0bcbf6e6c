package config

import (
	"fmt"
	"strings"

	"github.com/tailscale/hujson"
)

// maxJSONDepth is needed because the parser recurses with no bound.
const maxJSONDepth = 1000

// StandardJSON takes comments and trailing commas out of JSON, and keeps each value at its offset.
func StandardJSON(text string) ([]byte, error) {
	if jsonDepth(text) > maxJSONDepth {
		return nil, fmt.Errorf("it nests more than %d deep", maxJSONDepth)
	}
	return hujson.Standardize([]byte(text + "\n")) // a comment must end its line
}

func jsonDepth(text string) (deepest int) {
	for depth := 0; text != ""; {
		switch first, rest := text[0], text[1:]; {
		case first == '"':
			text = afterString(rest)
		case strings.HasPrefix(text, "//"):
			_, text, _ = strings.Cut(rest, "\n")
		case strings.HasPrefix(text, "/*"):
			_, text, _ = strings.Cut(rest[1:], "*/")
		case first == '[' || first == '{':
			text, depth, deepest = rest, depth+1, max(deepest, depth+1)
		case first == ']' || first == '}':
			text, depth = rest, depth-1
		default:
			text = rest
		}
	}
	return deepest
}

func afterString(text string) string {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return text[i+1:]
		}
	}
	return ""
}
