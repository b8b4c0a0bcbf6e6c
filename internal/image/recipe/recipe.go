//go:build linux

// Package recipe describes the built-in images, and gathers what they are made
// of. No package's own scripts run on the host: the caller runs them in a sandbox.
package recipe

import (
	"embed"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

//go:embed recipes/*.toml scripts/*.sh
var data embed.FS

// Recipe is one built-in image: Debian, with some packages and the default user.
type Recipe struct {
	Name string `toml:"-"`
	// From is the registry's image to start from, where apt on the host is not used.
	From     string   `toml:"from"`
	Packages []string `toml:"packages"`
	Env      []string `toml:"env"`
	// Script runs as root, once the packages are installed.
	Script string `toml:"script"`
}

// Find returns the recipe for an image's name, or nil.
func Find(name string) *Recipe {
	r := &Recipe{Name: strings.TrimSuffix(name, ":latest")}
	text, err := data.ReadFile("recipes/" + r.Name + ".toml")
	if err != nil || toml.Unmarshal(text, r) != nil {
		return nil
	}
	return r
}

// Command makes the image, when run as root. The root is either that of Debs, or else a Debian image.
func (r *Recipe) Command(fromDebs bool) []string {
	install := "download"
	if fromDebs {
		install = "bootstrap"
	}
	parts := []string{script("begin"), script(install), script("user"), r.Script, script("end")}
	return append([]string{"/bin/bash", "-euc", strings.Join(parts, "\n"), "recipe"}, r.Packages...)
}

func script(name string) string {
	text, _ := data.ReadFile("scripts/" + name + ".sh") // a test sees that each is there
	return string(text)
}
