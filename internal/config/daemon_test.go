package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestDaemonSettings(t *testing.T) {
	dir := t.TempDir()
	load := func(file string, env map[string]string) (Settings, error) {
		if err := os.WriteFile(filepath.Join(dir, DaemonFileName), []byte(file), 0o600); err != nil {
			t.Fatal(err)
		}
		return LoadDaemon(dir, func(name string) string { return env[name] })
	}
	got, err := load("\ufeffallow_private = ['a']\r\nmemory-cap = '2G'\r\npool-memory = 0\r\n", map[string]string{"PADDOCK_ALLOW_PRIVATE": "b, c"})
	if err != nil || !slices.Equal(got.All(AllowPrivate), []string{"b", "c"}) || got.Bytes(MemoryCap) != 2<<30 || got.Bytes(PoolMemory) != 0 {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := load("\nmemory = '2G'", nil); err == nil || !strings.Contains(err.Error(), "daemon.toml:2") {
		t.Errorf("a sandbox's key: %v", err)
	}
	if _, err := load("", map[string]string{"PADDOCK_MEMORY_CAP": "lots"}); err == nil || !strings.Contains(err.Error(), "PADDOCK_MEMORY_CAP") {
		t.Errorf("a bad variable: %v", err)
	}
}
