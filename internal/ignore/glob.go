package ignore

import "strings"

// matchName matches one name byte by byte, as git does. A malformed pattern matches nothing.
func matchName(pattern, name string) bool {
	retryPattern, retryName, canRetry := "", "", false
	for name != "" {
		if strings.HasPrefix(pattern, "*") {
			pattern = pattern[1:]
			retryPattern, retryName, canRetry = pattern, name, true
			continue
		}
		if rest, ok := matchByte(pattern, name[0]); ok {
			pattern, name = rest, name[1:]
			continue
		}
		if !canRetry {
			return false
		}
		retryName = retryName[1:]
		pattern, name = retryPattern, retryName
	}
	return strings.Trim(pattern, "*") == ""
}

// matchByte matches c against the start of the pattern, and returns the rest.
func matchByte(pattern string, c byte) (rest string, ok bool) {
	switch {
	case pattern == "":
		return "", false
	case pattern[0] == '?':
		return pattern[1:], true
	case pattern[0] == '[':
		return matchSet(pattern[1:], c)
	}
	want, rest, ok := cutByte(pattern)
	return rest, ok && want == c
}

// cutByte takes one byte, which a backslash may escape.
func cutByte(pattern string) (c byte, rest string, ok bool) {
	pattern = strings.TrimPrefix(pattern, `\`)
	if pattern == "" {
		return 0, "", false
	}
	return pattern[0], pattern[1:], true
}

// matchSet matches c against what follows an opening bracket.
func matchSet(set string, c byte) (rest string, ok bool) {
	negated := strings.HasPrefix(set, "!") || strings.HasPrefix(set, "^")
	if negated {
		set = set[1:]
	}
	found := false
	for first := true; first || !strings.HasPrefix(set, "]"); first = false {
		var member bool
		if member, set, ok = matchMember(set, c); !ok {
			return "", false
		}
		found = found || member
	}
	return set[1:], found != negated
}

// matchMember matches c against the byte, range or class at the start of a set.
func matchMember(set string, c byte) (member bool, rest string, wellFormed bool) {
	if inner, ok := strings.CutPrefix(set, "[:"); ok {
		name, rest, _ := strings.Cut(inner, "]")
		if name, ok := strings.CutSuffix(name, ":"); ok {
			ranges, known := classes[name]
			return inRanges(ranges, c), rest, known
		}
	}
	low, rest, ok := cutByte(set)
	if len(rest) < 2 || rest[0] != '-' || rest[1] == ']' {
		return c == low, rest, ok
	}
	high, rest, ok := cutByte(rest[1:])
	return c == low || low <= c && c <= high, rest, ok
}

// classes holds each POSIX class as pairs of first and last bytes.
var classes = map[string]string{
	"alnum": "09AZaz", "alpha": "AZaz", "blank": "  \t\t", "cntrl": "\x00\x1f\x7f\x7f",
	"digit": "09", "graph": "!~", "lower": "az", "print": " ~", "punct": "!/:@[`{~",
	"space": "  \t\n\r\r", "upper": "AZ", "xdigit": "09AFaf",
}

func inRanges(pairs string, c byte) bool {
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i] <= c && c <= pairs[i+1] {
			return true
		}
	}
	return false
}
