package config

import (
	"strings"
	"testing"
)

func TestValues(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	for _, c := range []struct {
		key  *Key
		want string
		from []string
	}{
		{Memory, "2G", []string{"2G", "2g", "2GB", "2GiB", "2Gi", " 2 gb", "2048M", "2147483648", "2\u00a0GB"}},
		{Memory, "1536M", []string{"1.5G"}},
		{Timeout, "1h30m0s", []string{"90m", "1h30m", "1h 30min", "1.5 hours", "5400s"}},
		{Timeout, "48h0m0s", []string{"2d"}},
		{Timeout, "1ms", []string{"0.0001s"}},
		{Timeout, "0s", []string{"0", "none", "0s"}},
		{CPUs, "0.5", []string{".5", "0.50"}},
		{Mount, "rw", []string{"true", "RW"}},
		{Mount, "off", []string{"false", "off"}},
		{Share, "/home/me/data:rw", []string{"~/data:rw", "../home/me/data/:rw"}},
		{Share, "/project/a:b:ro", []string{"a:b", "a:b:ro"}},
	} {
		for _, text := range c.from {
			if got, err := c.key.Parse(text, "/project"); got != c.want || err != nil {
				t.Errorf("%s %q = %q, %v; want %q", c.key.Name, text, got, err, c.want)
			}
		}
	}
}

func TestBadValuesGetASuggestion(t *testing.T) {
	for _, c := range []struct {
		key        *Key
		text, want string
	}{
		{Memory, "512", "did you mean 512M"},
		{Memory, "1,5G", "such as 512M or 1.5G"},
		{Memory, "-1G", "not a size"},
		{Memory, "0", "less than 1M"},
		{Disk, "99999999P", "too large"},
		{Timeout, "30", "did you mean 30s or 30m"},
		{Timeout, "-1s", "not a duration"},
		{Timeout, "", "not a duration"},
		{Timeout, "3 months", "not a duration"},
		{Timeout, "9999999d", "too long"},
		{CPUs, "NaN", "such as 2"},
		{CPUs, "0", "such as 2"},
		{PIDs, "1.5", "whole number"},
		{Isolation, "gvsior", `did you mean "gvisor"`},
		{Env, "=x", "NAME=VALUE"},
		{Env, "A=\x00", "zero byte"},
	} {
		if _, err := c.key.Parse(c.text, "/"); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %q: got %v, want %q", c.key.Name, c.text, err, c.want)
		}
	}
}

// What `config show` prints must mean the same when it is pasted back.
func FuzzStandardFormIsStable(f *testing.F) {
	for _, seed := range []string{"1.5G", "1h 30min", "0.5", "~/x:rw", "A=b", "true", "1234567", "1.0001s"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, key := range Keys {
			standard, err := key.Parse(text, "/project")
			if err != nil {
				continue
			}
			if again, err := key.Parse(standard, "/project"); again != standard || err != nil {
				t.Errorf("%s: %q became %q, then %q, %v", key.Name, text, standard, again, err)
			}
		}
	})
}
