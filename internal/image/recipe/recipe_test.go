//go:build linux

package recipe

import (
	"os/exec"
	"strings"
	"testing"
)

func TestEveryRecipeIsAWholeScript(t *testing.T) {
	files, _ := data.ReadDir("recipes")
	for _, file := range files {
		r := Find(strings.TrimSuffix(file.Name(), ".toml"))
		if r == nil || r.From == "" || len(r.Packages) == 0 {
			t.Fatalf("%s gives %v", file.Name(), r)
		}
		for _, fromDebs := range []bool{false, true} {
			text := r.Command(fromDebs)[2]
			if out, err := exec.CommandContext(t.Context(), "bash", "-nc", text).CombinedOutput(); err != nil || !strings.Contains(text, "apt-get install") {
				t.Errorf("%s: %v: %s", r.Name, err, out)
			}
		}
	}
	if Find("base:latest") == nil || Find("base:1") != nil || Find("../recipes/base") != nil {
		t.Error("only a recipe's own name should find it")
	}
}

func TestAMirrorsPasswordStaysOutOfTheImage(t *testing.T) {
	got := sourceLines("https://me:secret@mirror.example/debian/ stable main\ncopy:/srv/debs/ stable main\n")
	if want := "deb https://mirror.example/debian/ stable main\n"; got != want {
		t.Fatalf("got %q", got)
	}
}
