package config

import (
	"path/filepath"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
)

// DaemonFileName is the name of the daemon's own file, beside the user's.
const DaemonFileName = "daemon.toml"

// The daemon's keys. Each can also be a variable: PADDOCK_ALLOW_PRIVATE for allow-private.
var (
	AllowPrivate = &Key{Name: "allow-private", List: true, parse: parseWord}
	MemoryCap    = &Key{Name: "memory-cap", parse: parseSize}
	PoolMemory   = &Key{Name: "pool-memory", parse: parseSizeOrZero, fallback: "256M"}
	PoolIdle     = &Key{Name: "pool-idle", parse: parseDuration, fallback: "5m0s"}
	MemoryWait   = &Key{Name: "memory-wait", parse: parseDuration, fallback: "5m0s"}
	// MicroVMEmulation lets the microvm tier run without KVM, which is for testing alone.
	MicroVMEmulation = &Key{Name: "microvm-emulation", parse: parseBool}
	// Criu is the program with which the container tier keeps memory.
	Criu = &Key{Name: "criu", parse: parsePath}

	daemonKeys = append([]*Key{Registry, ImageLimit, ImageBudget, BaseFrom, AllowPrivate, MemoryCap, MemoryWait, PoolMemory, PoolIdle, MicroVMEmulation, Criu}, ServeKeys...)
)

// LoadDaemon reads the daemon's settings. A variable replaces what the file says.
func LoadDaemon(configDir string, getenv func(string) string) (Settings, error) {
	fromFile, _, err := readFile(daemonKeys, filepath.Join(configDir, DaemonFileName))
	if err != nil {
		return nil, err
	}
	var settings Settings
	for _, key := range daemonKeys {
		variable := key.Variable()
		texts := []string{getenv(variable)}
		if texts[0] == "" {
			for _, setting := range fromFile {
				if setting.Key == key {
					settings = append(settings, setting)
				}
			}
			continue
		}
		if key.List && strings.Contains(texts[0], "\n") {
			texts = strings.Split(strings.TrimSpace(texts[0]), "\n") // for values with spaces in them
		} else if key.List {
			texts = strings.Fields(strings.ReplaceAll(texts[0], ",", " "))
		}
		for _, text := range texts {
			value, err := key.Parse(text, configDir)
			if err != nil {
				return nil, api.Errorf(api.Invalid, "%s: %w", variable, err)
			}
			settings = append(settings, Setting{Key: key, Value: value})
		}
	}
	return settings, nil
}

// Bytes returns the value of a key that holds a size, or zero.
func (s Settings) Bytes(key *Key) int64 {
	size, _ := sizeBytes(s.Get(key))
	return size
}

func parseSizeOrZero(text, dir string) (string, error) {
	if strings.TrimSpace(text) == "0" {
		return "0", nil
	}
	return parseSize(text, dir)
}
