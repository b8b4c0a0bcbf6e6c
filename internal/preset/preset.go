// Package preset turns an @name into rules, on the caller's machine.
//
// A preset is a TOML file: built in, or in the user's presets folder. One that
// names a tool takes its hosts from that tool's configuration here. Only the
// user's and the system's are read: a project's could be an agent's work.
package preset

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/suggest"
)

const (
	formatVersion = 1
	extension     = ".toml"
)

//go:embed builtin/*.toml
var builtin embed.FS

// definition is the content of a preset's file.
type definition struct {
	Version     int      `toml:"version"` // 1 if left out
	Description string   `toml:"description"`
	Allow       []string `toml:"allow"`
	Env         []string `toml:"env"`
	// Tool names the reader of the configuration that lists the sources.
	Tool string `toml:"tool"`
	// ForEachSource holds rules in which {url} is a source, and {host} its host and port.
	ForEachSource []string `toml:"for-each-source"`
	// WithHost holds the further rules that a source on a certain host needs.
	WithHost map[string][]string `toml:"with-host"`
}

// Preset is what a name comes to on this machine.
type Preset struct {
	api.Preset
	Name        string `json:"name"`
	Description string `json:"description"`
	// Notes say where the sandbox's tool will differ from this machine's.
	Notes []string `json:"notes,omitempty"`
	// Setups are for the tools that no variable can point at a source.
	Setups []Setup `json:"-"`
}

// Setup is a set of files to put into a sandbox.
type Setup struct {
	// Unless is a path that exists in a sandbox that has its own set-up, or has had this one.
	Unless string
	Files  func() []File
}

// File is one file of a Setup. A path that ends in a slash is a folder.
type File struct {
	Path    string
	Content []byte
}

// Catalog finds presets.
type Catalog struct {
	dir     string
	machine machine
}

// Open returns the catalog of the user whose configuration is in configDir.
func Open(configDir string) *Catalog {
	home, _ := os.UserHomeDir() // with no home, there is no configuration in it
	return &Catalog{dir: filepath.Join(configDir, "presets"), machine: machine{root: "/", home: home, environ: os.Environ()}}
}

// Names lists all presets, in order.
func (c *Catalog) Names() (names []string) {
	own, _ := os.ReadDir(c.dir) // the folder need not exist
	shipped, _ := builtin.ReadDir("builtin")
	for _, entry := range slices.Concat(own, shipped) {
		name, ok := strings.CutSuffix(entry.Name(), extension)
		if rule, err := policy.Parse("@" + name); ok && err == nil && rule.Preset == name {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Resolve works out what a preset means. The name has no @.
func (c *Catalog) Resolve(name string) (*Preset, error) {
	p := &Preset{Name: name, Preset: api.Preset{Rules: []string{}}}
	return p, c.include(p, name, map[string]bool{})
}

// include adds the built-in file of that name, and then the user's.
func (c *Catalog) include(p *Preset, name string, seen map[string]bool) error {
	if seen[name] {
		return nil
	}
	seen[name] = true
	if names := c.Names(); !slices.Contains(names, name) {
		hint := fmt.Sprintf("The presets are @%s. Your own go in %s.", strings.Join(names, ", @"), filepath.Join(c.dir, "NAME"+extension))
		if near := suggest.Nearest(name, names); near != "" {
			hint = fmt.Sprintf("Did you mean @%s? `paddock net presets` lists all.", near)
		}
		return api.Errorf(api.Invalid, "there is no preset @%s", name).WithHint("%s", hint)
	}
	if data, err := builtin.ReadFile("builtin/" + name + extension); err == nil {
		var d definition
		if err := toml.Unmarshal(data, &d); err != nil {
			return err
		}
		if err := c.add(p, d, seen); err != nil {
			return err
		}
	}
	path := filepath.Join(c.dir, name+extension)
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var d definition
	if err := config.DecodeTOML(path, &d); err != nil {
		return err
	}
	if err := c.add(p, d, seen); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func (c *Catalog) add(p *Preset, d definition, seen map[string]bool) error {
	if d.Version > formatVersion {
		return api.Errorf(api.Unsupported, "version %d is for a newer Paddock", d.Version).WithHint("Upgrade Paddock.")
	}
	p.Description = cmp.Or(p.Description, d.Description)
	rules, err := c.sourceRules(p, d)
	if err != nil {
		return err
	}
	for _, text := range slices.Concat(rules, d.Allow) {
		rule, err := policy.ParseAllow(text)
		if err == nil && rule.Preset != "" {
			err = c.include(p, rule.Preset, seen)
		}
		if err != nil {
			return err
		}
		if rule.Preset == "" && !slices.Contains(p.Rules, rule.String()) {
			p.Rules = append(p.Rules, rule.String())
		}
	}
	for _, pair := range d.Env {
		if strings.IndexByte(pair, '=') < 1 || strings.Contains(pair, "\x00") {
			return api.Errorf(api.Invalid, "env holds %.60q", pair).WithHint(`Write env = ["NAME=value"].`)
		}
	}
	p.Env = append(p.Env, d.Env...)
	return nil
}

// sourceRules reads the configuration of the definition's tool.
func (c *Catalog) sourceRules(p *Preset, d definition) (rules []string, err error) {
	if d.Tool == "" && d.ForEachSource == nil && d.WithHost == nil {
		return nil, nil
	}
	read := tools[d.Tool]
	if read == nil {
		return nil, api.Errorf(api.Invalid, "there is no tool %q to take sources from", d.Tool).
			WithHint("Set tool to one of: %s.", strings.Join(slices.Sorted(maps.Keys(tools)), ", "))
	}
	s := &survey{machine: c.machine, preset: p}
	read(s)
	for _, source := range s.sources {
		fill := strings.NewReplacer("{host}", source.host, "{url}", source.host+source.path)
		for _, template := range slices.Concat(d.ForEachSource, d.WithHost[source.name]) {
			rules = append(rules, fill.Replace(template))
		}
	}
	return rules, nil
}
