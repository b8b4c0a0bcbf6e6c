package cli

import (
	"strings"
	"testing"
	"time"
)

func FuzzOperands(f *testing.F) {
	for _, seed := range []string{"8080:80", "dev:/a:b", "7d", "2030-01-31", "a[b,c]>=1,<2 d,e", "yesterday"} {
		f.Add(seed)
	}
	now := time.Unix(1e9, 0).UTC()
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := parseForward(text); err == nil && (got.Port < 1 || got.Port > 65535 || got.LocalPort < 0 || got.LocalPort > 65535) {
			t.Errorf("the ports are %+v", got)
		}
		if got := parseCopyEnd(text); got.path != text && got.sandbox+":"+got.path != text || strings.Contains(got.sandbox, "/") {
			t.Errorf("the end of a copy is %+v", got)
		}
		if got, err := parseExpiry(text, now); err == nil && !got.After(now) {
			t.Errorf("it expires at %s", got)
		}
		if got, err := parseDay("since", text); err == nil && got.Format(time.TimeOnly) != "00:00:00" {
			t.Errorf("the day starts at %s", got)
		}
		letters := func(text string) string { return strings.ReplaceAll(strings.Join(strings.Fields(text), ""), ",", "") }
		if got := splitPackages(text); len(letters(strings.Join(got, " "))) != len(letters(text)) {
			t.Errorf("the packages are %q", got)
		}
	})
}
