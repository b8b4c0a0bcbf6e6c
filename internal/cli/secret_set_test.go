package cli

import (
	"strings"
	"testing"
	"time"
)

func TestParseExpiry(t *testing.T) {
	now := time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)
	for text, want := range map[string]time.Duration{
		"90s": 90 * time.Second, "7d": 7 * 24 * time.Hour, "2030-01-02": 12 * time.Hour, "2030-01-01T14:00:00+01:00": time.Hour,
		"": 0, "7": 0, "0d": 0, "-1h": 0, "2029-12-31": 0, "soon": 0,
	} {
		at, err := parseExpiry(text, now)
		if (err != nil) != (want == 0) || err == nil && at.Sub(now) != want {
			t.Errorf("%q: %v, %v", text, at, err)
		}
	}
}

func TestHiddenLineIsEditedAndNeverCutShort(t *testing.T) {
	long := strings.Repeat("k", 9000)
	for typed, want := range map[string]string{"abé\x7fc\r": "abc\r", "no\x15yes\x04": "yes", "one\rtwo\r": "one\rtwo\r", long + "\n": long + "\n"} {
		if got, err := readHiddenLine(strings.NewReader(typed)); got != want || err != nil {
			t.Errorf("%.20q gave %.20q, %v", typed, got, err)
		}
	}
}
