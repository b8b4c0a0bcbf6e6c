// Package profile fits a coding agent into a sandbox. A profile is data: it says
// where the agent keeps its key, settings and history, and how to stop it asking.
//
// Profiles come from this package and from the user's own folder, never from a project.
package profile

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/suggest"
)

const (
	formatVersion = 1
	// Folder holds the user's profiles, within their folder of settings.
	Folder = "agents"
)

//go:embed builtin/*.toml
var builtin embed.FS

// Profile is one agent's file. Its paths are relative to Folder, or start with ~/.
// Docs/agents.md describes each key.
type Profile struct {
	Name string `toml:"-"`

	Version        int               `toml:"version"`
	Commands       []string          `toml:"commands"`
	Folder         string            `toml:"folder"`
	FolderVariable string            `toml:"folder-variable"`
	Args           []string          `toml:"args"`
	ArgsUnless     []string          `toml:"args-unless"`
	Allow          []string          `toml:"allow"`
	Copy           []string          `toml:"copy"`
	State          []string          `toml:"state"`
	Env            map[string]string `toml:"env"`
	Settings       []settingsFile    `toml:"settings"`
	Logins         []login           `toml:"logins"`
}

// settingsFile is a JSON or TOML file that the sandbox gets an edited copy of.
type settingsFile struct {
	File string         `toml:"file"`
	Keep []string       `toml:"keep"`
	Drop []string       `toml:"drop"`
	Set  map[string]any `toml:"set"`
}

// login is one way in which the user may be signed in.
type login struct {
	Kind       string         `toml:"kind"`
	When       string         `toml:"when"`
	Unless     string         `toml:"unless"`
	Final      bool           `toml:"final"`
	URL        string         `toml:"url"`
	Variable   string         `toml:"variable"`
	Key        string         `toml:"key"`
	KeyCommand string         `toml:"key-command"`
	Headers    []string       `toml:"headers"`
	OAuth      *oauthLogin    `toml:"oauth"`
	Settings   []settingsFile `toml:"settings"`
}

type oauthLogin struct {
	File         string `toml:"file"`
	AccessToken  string `toml:"access-token"`
	RefreshToken string `toml:"refresh-token"`
	ExpiresAtMS  string `toml:"expires-at-ms"`
	RefreshedAt  string `toml:"refreshed-at"`
	Lock         string `toml:"lock"`
	TokenURL     string `toml:"token-url"`
	ClientID     string `toml:"client-id"`
}

var validName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}$`)

// Named returns the profile of that name.
func Named(configDir, name string) (*Profile, error) {
	names := Names(configDir)
	if !slices.Contains(names, name) {
		failure := api.Errorf(api.NotFound, "there is no agent profile %q", name)
		if near := suggest.Nearest(name, names); near != "" {
			return nil, failure.WithHint("Did you mean %s?", near)
		}
		return nil, failure.WithHint("There are: %s. Add your own in %s.", strings.Join(names, ", "), filepath.Join(configDir, Folder))
	}
	return load(configDir, name)
}

// ForCommand returns the profile that a program's name chooses, or nil. A
// relative path chooses none, for that is a file of the project.
func ForCommand(configDir, program string) (*Profile, error) {
	if strings.Contains(program, "/") && !path.IsAbs(program) {
		return nil, nil
	}
	command := path.Base(program)
	for _, name := range Names(configDir) {
		p, err := load(configDir, name)
		if err != nil && name == command {
			return nil, err
		}
		// A fault in one agent's profile does not stop every other command.
		if err == nil && slices.Contains(p.Commands, command) {
			return p, nil
		}
	}
	return nil, nil
}

// Names lists all profiles, the user's own first.
func Names(configDir string) (names []string) {
	own, _ := os.ReadDir(filepath.Join(configDir, Folder)) // most users have no such folder
	builtIn, _ := builtin.ReadDir("builtin")
	for _, entry := range append(own, builtIn...) {
		name, isProfile := strings.CutSuffix(entry.Name(), ".toml")
		if isProfile && validName.MatchString(name) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// load lays the user's file over the built-in one of its name. Either may be missing.
func load(configDir, name string) (*Profile, error) {
	p := &Profile{Name: name, Commands: []string{name}}
	if text, err := builtin.ReadFile("builtin/" + name + ".toml"); err == nil {
		if err := p.overlay(name, string(text)); err != nil {
			return nil, err
		}
	}
	file := filepath.Join(configDir, Folder, name+".toml")
	if _, err := os.Lstat(file); errors.Is(err, fs.ErrNotExist) {
		return p, nil
	}
	text, err := config.ReadTOMLText(file)
	if err == nil {
		err = p.overlay(file, text)
	}
	return p, err
}

// overlay replaces each key that the text has. Variables add up.
func (p *Profile) overlay(file, text string) error {
	var present map[string]any
	if err := toml.Unmarshal([]byte(text), &present); err != nil {
		return profileError(file, err)
	}
	if present["version"] != int64(formatVersion) {
		return api.Errorf(api.Invalid, "%s does not have version = %d", file, formatVersion).
			WithHint("Put that line first. A higher version needs a newer Paddock.")
	}
	// The decoder would add to these lists.
	if present["settings"] != nil {
		p.Settings = nil
	}
	if present["logins"] != nil {
		p.Logins = nil
	}
	env := maps.Clone(p.Env)
	if err := toml.NewDecoder(strings.NewReader(text)).DisallowUnknownFields().Decode(p); err != nil {
		return profileError(file, err)
	}
	if env != nil {
		maps.Copy(env, p.Env)
		p.Env = env
	}
	if err := p.check(); err != nil {
		return profileError(file, err)
	}
	return nil
}

func profileError(file string, err error) error {
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		err = fmt.Errorf("there is no key %q", strings.Join(unknown.Errors[0].Key(), "."))
		file = fmt.Sprintf("%s:%d", file, line)
	} else if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntax.Position()
		err = fmt.Errorf("%s has the wrong type of value", strings.Join(syntax.Key(), "."))
		file = fmt.Sprintf("%s:%d", file, line)
	}
	return api.Errorf(api.Invalid, "%s: %w", file, err).WithHint("The manual's page on coding agents lists a profile's keys.")
}

func (p *Profile) check() error {
	paths := slices.Concat(p.Copy, p.State)
	settings := slices.Clone(p.Settings)
	for _, l := range p.Logins {
		if l.URL == "" {
			return errors.New("a login needs a url")
		}
		if l.Variable == "" && l.Key+l.KeyCommand != "" && l.Settings == nil {
			return errors.New("a login with a key needs a variable to hold its placeholder")
		}
		if o := l.OAuth; o != nil && slices.Contains([]string{o.File, o.AccessToken, o.RefreshToken, o.TokenURL}, "") {
			return errors.New("an oauth login needs file, access-token, refresh-token and token-url")
		}
		settings = append(settings, l.Settings...)
	}
	for _, s := range settings {
		if ext := path.Ext(s.File); ext != ".json" && ext != ".toml" {
			return fmt.Errorf("the settings file %q is neither .json nor .toml", s.File)
		}
		paths = append(paths, s.File)
	}
	for _, name := range paths {
		if inHome := p.guestPath(name); !fs.ValidPath(inHome) || inHome == "." || path.IsAbs(name) {
			return fmt.Errorf("%q is not a path below the home folder", name)
		}
	}
	return nil
}

// guestPath is relative to the sandbox's home.
func (p *Profile) guestPath(name string) string {
	if rest, inHome := strings.CutPrefix(name, "~/"); inHome {
		return path.Clean(rest)
	}
	return path.Join(strings.TrimPrefix(p.Folder, "~/"), name)
}

// Argv adds the profile's arguments, if argv starts its program and does not settle the matter itself.
func (p *Profile) Argv(argv []string) []string {
	settles := func(arg string) bool {
		flag, _, _ := strings.Cut(arg, "=")
		return slices.Contains(p.ArgsUnless, flag)
	}
	if !slices.Contains(p.Commands, path.Base(argv[0])) || slices.ContainsFunc(argv[1:], settles) {
		return argv
	}
	return slices.Concat(argv[:1], p.Args, argv[1:])
}
