package config

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/suggest"
)

const (
	maxCPUs     = 4096
	maxCount    = 1 << 22
	minSize     = 1 << 20
	maxSize     = 1 << 60
	maxDuration = 100 * 365 * 24 * time.Hour
	sizeUnits   = "KMGTP"
)

func parseWord(text, _ string) (string, error) {
	if text = strings.TrimSpace(text); text == "" {
		return "", errors.New("the value is empty")
	}
	return text, nil
}

func oneOf(choices []string) func(text, dir string) (string, error) {
	return func(text, _ string) (string, error) {
		word := strings.ToLower(strings.TrimSpace(text))
		if slices.Contains(choices, word) {
			return word, nil
		}
		if near := suggest.Nearest(word, choices); near != "" {
			return "", fmt.Errorf("%q is not known; did you mean %q?", text, near)
		}
		return "", fmt.Errorf("%q is not one of %s", text, strings.Join(choices, ", "))
	}
}

func parseBool(text, _ string) (string, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		return "true", nil
	case "false", "no", "off", "0":
		return "false", nil
	}
	return "", fmt.Errorf("%q is neither true nor false", text)
}

func parseMount(text, dir string) (string, error) {
	if on, err := parseBool(text, dir); err == nil {
		return map[string]string{"true": "rw", "false": "off"}[on], nil
	}
	return oneOf(mountModes)(text, dir)
}

func parseCPUs(text, _ string) (string, error) {
	n, err := parseFloat(strings.TrimSpace(text))
	if err != nil || math.IsNaN(n) || n < 0.01 || n > maxCPUs {
		return "", fmt.Errorf("%q is not a number of processors; write one such as 2 or 0.5", text)
	}
	return strconv.FormatFloat(n, 'f', -1, 64), nil
}

func parseCount(text, _ string) (string, error) {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || n < 1 || n > maxCount {
		return "", fmt.Errorf("%q is not a whole number from 1 to %d; write one such as 512", text, maxCount)
	}
	return strconv.Itoa(n), nil
}

var sizePattern = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)\pZ*(?:([KMGTP])I?)?B?$`)

// sizeBytes reads sizes as Docker does: G, GB and GiB all mean 2^30 bytes.
func sizeBytes(text string) (int64, error) {
	match := sizePattern.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text)))
	if match == nil {
		return 0, fmt.Errorf("%q is not a size; write one such as 512M or 1.5G", text)
	}
	n, err := parseFloat(match[1])
	if match[2] != "" {
		n *= math.Pow(1024, float64(1+strings.Index(sizeUnits, match[2])))
	}
	switch {
	case err != nil || n > maxSize:
		return 0, fmt.Errorf("%q is too large; write a size such as 512M or 4G", text)
	case n < minSize && n > 0 && match[2] == "":
		return 0, fmt.Errorf("%q counts bytes; did you mean %sM or %sG?", text, match[1], match[1])
	case n < minSize:
		return 0, fmt.Errorf("%q is less than 1M; write a size such as 512M or 4G", text)
	}
	return int64(n), nil
}

func parseSize(text, _ string) (string, error) {
	n, err := sizeBytes(text)
	if err != nil {
		return "", err
	}
	unit := ""
	for _, next := range sizeUnits {
		if n%1024 != 0 {
			break
		}
		n, unit = n/1024, string(next)
	}
	return strconv.FormatInt(n, 10) + unit, nil
}

var durationPart = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)\pZ*([a-z]+)\pZ*`)

func durationUnit(word string) time.Duration {
	switch word {
	case "ms":
		return time.Millisecond
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return 24 * time.Hour
	}
	return 0
}

func parseDuration(text, _ string) (string, error) {
	rest := strings.ToLower(strings.TrimSpace(text))
	if rest == "0" || rest == "none" || rest == "never" || rest == "off" {
		return "0s", nil
	}
	if n, err := strconv.ParseUint(rest, 10, 64); err == nil {
		return "", fmt.Errorf("%q has no unit; did you mean %ds or %dm?", text, n, n)
	}
	var total float64
	for first := true; first || rest != ""; first = false {
		match := durationPart.FindStringSubmatch(rest)
		if match == nil || durationUnit(match[2]) == 0 {
			return "", fmt.Errorf("%q is not a duration; write one such as 90s, 10m or 1h30m", text)
		}
		n, _ := parseFloat(match[1]) // too many digits give infinity, which is refused below
		total += n * float64(durationUnit(match[2]))
		rest = rest[len(match[0]):]
	}
	if total > float64(maxDuration) {
		return "", fmt.Errorf("%q is too long; write 0 for no limit", text)
	}
	// Rounding up keeps a very short limit from turning into none.
	return (time.Duration(math.Ceil(total/1e6-1e-6)) * time.Millisecond).String(), nil
}

// duration reads what parseDuration returned.
func duration(standard string) time.Duration {
	d, _ := time.ParseDuration(standard)
	return d
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]*$`)

func parseVariable(text, _ string) (string, error) {
	if name, _, _ := strings.Cut(text, "="); !variableName.MatchString(name) {
		return "", fmt.Errorf("%.40q is not a variable's name; write NAME=VALUE, or NAME alone", name)
	}
	return text, nil
}

// parsePath makes a path absolute. It need not exist yet.
func parsePath(text, dir string) (string, error) {
	if text == "" {
		return "", errors.New("the path is empty")
	}
	if text == "~" || strings.HasPrefix(text, "~/") {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		text = home + text[1:]
	}
	if !filepath.IsAbs(text) {
		text = filepath.Join(dir, text)
	}
	return filepath.Abs(text)
}

func parseShare(text, dir string) (string, error) {
	path, writable := SplitShare(text)
	path, err := parsePath(path, dir)
	if writable {
		return path + ":rw", err
	}
	return path + ":ro", err
}

// SplitShare takes a value of Share apart.
func SplitShare(value string) (path string, writable bool) {
	if path, writable = strings.CutSuffix(value, ":rw"); writable {
		return path, true
	}
	return strings.TrimSuffix(value, ":ro"), false
}
