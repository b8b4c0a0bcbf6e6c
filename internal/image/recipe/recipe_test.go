//go:build linux

package recipe

import (
	"io"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/config"
)

func TestEveryRecipeIsAWholeScript(t *testing.T) {
	if !slices.Equal(slices.Sorted(slices.Values(Names())), config.BuiltInImages) {
		t.Errorf("package config knows %v, not %v", config.BuiltInImages, Names())
	}
	for _, name := range Names() {
		r := Find(name)
		if r == nil || len(r.Packages) == 0 || r.From == "" && (Find(r.On) == nil || r.WriteFiles(io.Discard) != nil) {
			t.Fatalf("%s gives %v", name, r)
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

func TestAptSeesOnlyPlainFieldsOfAnImagesPackages(t *testing.T) {
	const kept = "Package: a\nStatus: install ok installed\nDepends: b (>= 1:2.0~rc+1), c:any | d\n"
	got := installedPackages([]byte(kept + "Description: x\n Version: 9\nFilename: /etc/shadow\nProvides: \"q\";\n\nPackage: b\n"))
	if string(got) != kept+"\nPackage: b\n" {
		t.Fatalf("got %q", got)
	}
}
