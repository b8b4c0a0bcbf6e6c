package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

// Parse checks a value and returns its standard form. Relative paths start at dir.
func (k *Key) Parse(text, dir string) (string, error) {
	if strings.Contains(text, "\x00") {
		return "", errors.New("the value holds a zero byte")
	}
	return k.parse(text, dir)
}

// Setting is one value of a key, in its standard form.
type Setting struct {
	Key   *Key
	Value string
	// File and Line say where it was set. They are empty for a flag.
	File string
	Line int
}

// Source says where the setting came from.
func (s Setting) Source() string {
	if s.File == "" {
		return "--" + s.Key.Name
	}
	return fmt.Sprintf("%s:%d", s.File, s.Line)
}

// Settings is a list in which later settings override earlier ones, or add to them.
type Settings []Setting

// Merge lays later over s.
func (s Settings) Merge(later Settings) Settings {
	merged := slices.DeleteFunc(slices.Clone(s), func(old Setting) bool {
		_, overridden := later.find(old.Key)
		// Asking for a workspace takes back an earlier no-workspace.
		return overridden || old.Key == NoWorkspace && (later.Has(Workspace) || later.Get(Mount) != Mount.fallback)
	})
	return append(merged, later...)
}

// find returns the setting that counts for a key that is not a list.
func (s Settings) find(key *Key) (Setting, bool) {
	if !key.List {
		for _, setting := range slices.Backward(s) {
			if setting.Key == key {
				return setting, true
			}
		}
	}
	return Setting{}, false
}

// Has reports whether the key is set.
func (s Settings) Has(key *Key) bool {
	return slices.ContainsFunc(s, func(setting Setting) bool { return setting.Key == key })
}

// Get returns the value of a key that is not a list, or else its default.
func (s Settings) Get(key *Key) string {
	if setting, ok := s.find(key); ok {
		return setting.Value
	}
	return key.fallback
}

// All returns the values of a list.
func (s Settings) All(key *Key) (values []string) {
	for _, setting := range s {
		if setting.Key == key {
			values = append(values, setting.Value)
		}
	}
	return values
}

// Bool returns the value of a switch.
func (s Settings) Bool(key *Key) bool { return s.Get(key) == "true" }

// Duration returns the value of a key that holds one.
func (s Settings) Duration(key *Key) time.Duration { return duration(s.Get(key)) }

// Limits holds only those limits that were set, for the daemon must keep these or refuse.
func (s Settings) Limits() api.Limits {
	// Values in their standard form always parse, and a missing one gives zero.
	asked := func(key *Key) string {
		setting, _ := s.find(key)
		return setting.Value
	}
	limits := api.Limits{TimeoutMS: s.Duration(Timeout).Milliseconds()}
	limits.CPUs, _ = parseFloat(asked(CPUs))
	limits.MemoryBytes, _ = sizeBytes(asked(Memory))
	limits.DiskBytes, _ = sizeBytes(asked(Disk))
	limits.Processes, _ = strconv.Atoi(asked(PIDs))
	return limits
}

// Environment returns the NAME=value pairs, each name once. The command line
// beats a project, which beats the user's file; in each, env beats env-file.
// Unset lists the names that were to come from the host, which lacks them.
func (s Settings) Environment(lookUpEnv func(string) (string, bool)) (pairs, unset []string, err error) {
	for len(s) > 0 {
		end := 1
		for end < len(s) && s[end].File == s[0].File {
			end++
		}
		for _, path := range s[:end].All(EnvFile) {
			fromFile, err := ReadEnvFile(path)
			if err != nil {
				return nil, nil, err
			}
			pairs = append(pairs, fromFile...)
		}
		for _, variable := range s[:end].All(Env) {
			if strings.Contains(variable, "=") {
				pairs = append(pairs, variable)
			} else if value, ok := lookUpEnv(variable); ok {
				pairs = append(pairs, variable+"="+value)
			} else {
				unset = append(unset, variable)
			}
		}
		s = s[end:]
	}
	return lastOfEachName(pairs), unset, nil
}

func lastOfEachName(pairs []string) (unique []string) {
	position := map[string]int{}
	for _, pair := range pairs {
		name, _, _ := strings.Cut(pair, "=")
		if at, seen := position[name]; seen {
			unique[at] = pair
			continue
		}
		position[name] = len(unique)
		unique = append(unique, pair)
	}
	return unique
}
