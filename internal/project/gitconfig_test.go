package project

import "testing"

func TestWithoutLogin(t *testing.T) {
	for address, want := range map[string]string{
		"https://me:se/c?r#et@example.invalid/r.git": "https://example.invalid/r.git",
		"https://token@example.invalid/r":            "https://example.invalid/r",
		"https://example.invalid/r?token=x":          "https://example.invalid/r",
		"ssh://git@example.invalid:22/r":             "ssh://git@example.invalid:22/r",
		"ssh://git:secret@example.invalid/r":         "ssh://example.invalid/r",
		"git@example.invalid:me/r.git":               "git@example.invalid:me/r.git",
		"me:secret@example.invalid:r.git":            "example.invalid:r.git",
		"ext::tool --token x":                        "",
		"../a@b":                                     "../a@b",
		"origin":                                     "origin",
	} {
		if got := withoutLogin(address); got != want {
			t.Errorf("%s: got %q, want %q", address, got, want)
		}
	}
}
