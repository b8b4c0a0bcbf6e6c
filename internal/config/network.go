package config

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// The keys that say what a sandbox may reach.
var (
	Allow = &Key{Name: "allow", Usage: "let it reach `RULE`: [METHOD ]host[:port][/path], *.suffix, CIDR, @preset or '*'",
		List: true, parse: parseRule(policy.ParseAllow)}
	Deny = &Key{Name: "deny", Usage: "refuse `RULE`, whatever is allowed",
		List: true, parse: parseRule(policy.Parse), harmless: always, restricts: true}
)

func parseRule(parse func(string) (policy.Rule, error)) func(text, dir string) (string, error) {
	return func(text, _ string) (string, error) {
		rule, err := parse(text)
		return rule.String(), err
	}
}

// DefinePresets spells out each preset among the projects' requests, so that an
// approval ends when a preset comes to mean something else.
func (c *Config) DefinePresets(rules func(name string) ([]string, error)) error {
	for _, project := range c.Projects {
		for _, setting := range project.settings {
			name, isPreset := strings.CutPrefix(setting.Value, "@")
			at := slices.Index(project.Requests, describe(setting))
			if !isPreset || at < 0 || !strings.HasSuffix(setting.Key.Name, Allow.Name) && setting.Key != Deny {
				continue
			}
			meaning, err := rules(name)
			if err != nil {
				return lineError(setting.File, setting.Line, "%v", err).WithHint("%s", api.AsError(err).Hint)
			}
			project.Requests[at] += " (which means " + strings.Join(meaning, ", ") + ")"
		}
	}
	return nil
}

// ReadText reads a file as an editor or a shell on any system may have saved it.
func ReadText(path string) (string, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() { // opening a pipe would wait for ever
		return "", api.Errorf(api.Invalid, "%s is not a plain file", path)
	}
	return readText(path)
}

// DecodeTOML decodes a file as forgivingly as paddock.toml. An unknown key is an error.
func DecodeTOML(path string, into any) error {
	text, err := ReadText(path)
	if err == nil {
		text, err = validTOML(path, text)
	}
	if err != nil {
		return err
	}
	err = toml.NewDecoder(strings.NewReader(text)).DisallowUnknownFields().Decode(into)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		row, _ := unknown.Errors[0].Position()
		return lineError(path, row, "unknown key %.60q", strings.Join(unknown.Errors[0].Key(), "."))
	}
	if wrong, ok := errors.AsType[*toml.DecodeError](err); ok {
		row, _ := wrong.Position()
		return lineError(path, row, "this key takes another kind of value").WithHint(`Text goes in quotes, and a list in brackets: ["a", "b"]`)
	}
	return err
}
