package suggest

import "testing"

func TestNearest(t *testing.T) {
	candidates := []string{"memory", "cpus", "disk", "env", "env-file", "timeout"}
	for word, want := range map[string]string{
		"memroy": "memory", "MEM": "memory", "cpu": "cpus", "envfile": "env-file", "environment": "env",
		"memory-limit": "memory", "dsik": "disk", "banana": "", "x": "", "": "",
	} {
		if got := Nearest(word, candidates); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", word, got, want)
		}
	}
}
