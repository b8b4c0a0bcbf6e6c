package config

import (
	"errors"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// The keys of the set-up phase. Its command is the guest's own business; its access is not.
var (
	Setup = &Key{Name: "setup", Usage: "run the shell command `CMD` first, and save the result for the project's next run",
		parse: parseScript, harmless: always}
	SetupAllow = &Key{Name: "setup-allow", Usage: "let the set-up alone reach `RULE`",
		List: true, parse: parseRule(policy.ParseAllow)}
	SetupSecret = &Key{Name: "setup-secret", Usage: "let the set-up alone use the stored secret `NAME`",
		List: true, parse: parseSecret}
	SetupInput = &Key{Name: "setup-input", Usage: "set up again when files that match `PATTERN` change, as for lock files",
		List: true, parse: parseWord, harmless: always}
	SetupAgain = &Key{Name: "setup-again", Usage: "run the set-up even if its result is saved", Bare: "true",
		parse: parseBool, fallback: "false", harmless: always}
)

// parseScript takes an empty command, which switches a file's set-up off.
func parseScript(text, _ string) (string, error) {
	if len(text) > 64<<10 {
		return "", errors.New("the command is longer than 64 KiB; put it in a script of the project")
	}
	return strings.TrimSpace(text), nil
}

// Setup returns the set-up that is asked for, or nil. It has the sandbox's rules, but not its secrets.
func (s Settings) Setup() (*api.Setup, error) {
	if s.Get(Setup) == "" {
		for _, setting := range s {
			if setting.File == "" && strings.HasPrefix(setting.Key.Name, Setup.Name+"-") {
				return nil, api.Errorf(api.Invalid, "%s has no use without a set-up", setting.Source()).WithHint("Add its command, as in --setup 'npm ci'.")
			}
		}
		return nil, nil
	}
	var secrets Settings
	for _, name := range s.All(SetupSecret) {
		secrets = append(secrets, Setting{Key: Secret, Value: name})
	}
	return &api.Setup{
		Command: s.Get(Setup), Inputs: s.All(SetupInput), Force: s.Bool(SetupAgain), TimeoutMS: s.Duration(Timeout).Milliseconds(),
		Network: api.Network{
			Allow: append(s.All(Allow), s.All(SetupAllow)...), Deny: s.All(Deny), Secrets: secrets.Grants(), ExposeKeys: s.Bool(ExposeKeys),
		},
	}, nil
}
