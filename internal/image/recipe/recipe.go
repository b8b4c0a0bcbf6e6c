//go:build linux

// Package recipe describes the built-in images, and gathers what they are made
// of. No package's own scripts run on the host: the caller runs them in a sandbox.
package recipe

import (
	"archive/tar"
	"bytes"
	"embed"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/pelletier/go-toml/v2"

	"github.com/paddock-sandbox/paddock/api"
)

//go:embed recipes scripts/*.sh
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

	// On, in place of From, names the built-in image that this one adds to. The rest is for such a recipe,
	// which also gets the files in the folder of its name.
	On string `toml:"on"`
	// Forgo names packages that others depend on for features that the image has no use for.
	Forgo []string `toml:"forgo"`
	// Omit has dpkg's patterns for files of the packages that are left out.
	Omit   []string          `toml:"omit"`
	Labels map[string]string `toml:"labels"`
	// Start and Ready make it a template.
	Start string `toml:"start"`
	Ready string `toml:"ready"`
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

// Names lists the built-in images.
func Names() (names []string) {
	files, _ := fs.Glob(data, "recipes/*.toml") // the pattern is good
	for _, file := range files {
		names = append(names, strings.TrimSuffix(strings.TrimPrefix(file, "recipes/"), ".toml"))
	}
	return names
}

// Command makes the image, when run as root. The root has Debs, or else is a Debian image.
func (r *Recipe) Command(fromDebs bool) []string {
	if r.On != "" {
		return r.addingCommand(fromDebs)
	}
	install := "download"
	if fromDebs {
		install = "bootstrap"
	}
	parts := []string{script("begin"), script(install), script("user"), r.Script, script("end")}
	return append([]string{"/bin/bash", "-euc", strings.Join(parts, "\n"), "recipe"}, r.Packages...)
}

func (r *Recipe) addingCommand(fromDebs bool) []string {
	text := strings.Join([]string{"stand_in='" + r.standIn() + "'", script("add"), r.Script, script("end")}, "\n")
	command := []string{"/bin/bash", "-euc", text, "recipe"}
	for _, pattern := range r.Omit {
		command = append(command, "-o", "Dpkg::Options::=--path-exclude="+pattern)
	}
	if fromDebs {
		return command
	}
	return append(command, r.Packages...)
}

// standIn is the control file of an empty package that takes the place of those in Forgo.
func (r *Recipe) standIn() string {
	const format = "Package: paddock-%s-stand-in\nVersion: 1\nArchitecture: all\nMaintainer: Paddock\n" +
		"Description: stands in for packages that this image does without\nProvides: %s (= 99)\n"
	return fmt.Sprintf(format, r.Name, strings.Join(r.Forgo, " (= 99), "))
}

// WriteFiles writes the recipe's own files as a layer. Those that name an interpreter can be run.
func (r *Recipe) WriteFiles(out io.Writer) error {
	archive, folder := tar.NewWriter(out), "recipes/"+r.Name
	err := fs.WalkDir(data, folder, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, _ := data.ReadFile(name) // it has just been listed
		header := &tar.Header{Name: strings.TrimPrefix(name, folder+"/"), Mode: 0o644, Size: int64(len(content))}
		if bytes.HasPrefix(content, []byte("#!")) {
			header.Mode = 0o755
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		_, err = archive.Write(content)
		return err
	})
	if err != nil {
		return err
	}
	return archive.Close()
}

// Configure adds the recipe's settings to those of the image that it is on.
func (r *Recipe) Configure(config *v1.Config) {
	labels := map[string]string{}
	maps.Copy(labels, config.Labels)
	maps.Copy(labels, r.Labels)
	delete(labels, api.TemplateLabel)
	if r.Start != "" {
		template, _ := json.Marshal(api.Template{Start: r.Start, Ready: r.Ready, ReadyTimeoutMS: readyTimeoutMS}) // these are plain values
		labels[api.TemplateLabel] = string(template)
	}
	config.Env, config.Labels = slices.Concat(config.Env, r.Env), labels
}

// readyTimeoutMS allows for a busy machine.
const readyTimeoutMS = 5 * 60 * 1000

func script(name string) string {
	text, _ := data.ReadFile("scripts/" + name + ".sh") // a test sees that each is there
	return string(text)
}
