package cli

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/keylike"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// prepareSecrets comes before the workspace is copied, so that a refusal is quick.
func (a *app) prepareSecrets(ctx context.Context, request *api.CreateRequest) (err error) {
	if request.Env, err = screenVariables(a, request.Env, request.Network); err != nil {
		return err
	}
	return a.refreshSecrets(ctx, request.Network.Secrets)
}

// continueSecrets is prepareSecrets for `run --continue`.
func (j *job) continueSecrets(ctx context.Context, settings config.Settings) (err error) {
	network := j.sandbox.Network.Clone()
	network.Allow = append(network.Allow, settings.All(config.Allow)...) // which it is about to get
	for _, name := range policy.PresetNames(settings.All(config.Allow)) {
		resolved, err := resolvePreset(name)
		if err != nil {
			return err
		}
		if network.Presets == nil {
			network.Presets = map[string]api.Preset{}
		}
		network.Presets[name] = resolved.Preset
	}
	network.ExposeKeys = network.ExposeKeys || settings.Bool(config.ExposeKeys)
	if j.command.env, err = screenVariables(j.app, j.command.env, network); err != nil {
		return err
	}
	return j.refreshSecrets(ctx, network.Secrets)
}

// screenCommand is for the variables of a command in a sandbox that exists already.
func (a *app) screenCommand(ctx context.Context, ref string, pairs []string, exposeKeys bool) ([]string, error) {
	if len(keylike.Names(pairs, nil)) == 0 {
		return pairs, nil
	}
	sandbox, err := a.client.Inspect(ctx, ref)
	if err != nil {
		return nil, err
	}
	sandbox.Network.ExposeKeys = sandbox.Network.ExposeKeys || exposeKeys
	return screenVariables(a, pairs, sandbox.Network)
}

// screenVariables leaves out the variables that a secret stands in for, warns
// of others that look like keys, and refuses those if the network is open.
func screenVariables[T ~string](a *app, pairs []T, network api.Network) ([]T, error) {
	pairs = slices.DeleteFunc(pairs, func(pair T) bool {
		name, _, _ := strings.Cut(string(pair), "=")
		replaced := slices.ContainsFunc(network.Secrets, func(grant api.SecretGrant) bool { return grant.Holder() == name })
		if replaced {
			a.sayf("%s holds a secret's placeholder, so the value that was given for it stays outside", name)
		}
		return replaced
	})
	names := keylike.Names(pairs, network.Secrets)
	if len(names) == 0 {
		return pairs, nil
	}
	if !network.ExposeKeys && allowsAnyHost(network) {
		return nil, keylike.Exposed(names)
	}
	a.sayf("warning: the sandbox can read what looks like a key in %s.\nTo keep it outside, run `paddock secret set %s --host HOST`, and pass --secret %[2]s instead.",
		strings.Join(names, ", "), names[0])
	return pairs, nil
}

// allowsAnyHost leaves faults in the rules for the daemon to report.
func allowsAnyHost(network api.Network) bool {
	rules, err := policy.New(network)
	return err == nil && rules.Open()
}

// refreshSecrets gives the secrets that come from a variable its present value.
// The daemon cannot: it keeps none of a shell's variables.
func (a *app) refreshSecrets(ctx context.Context, grants []api.SecretGrant) error {
	if len(grants) == 0 {
		return nil
	}
	secrets, err := a.client.Secrets(ctx)
	if err != nil {
		return err
	}
	for _, secret := range secrets {
		value := api.TrimSecret(os.Getenv(secret.FromEnv))
		granted := slices.ContainsFunc(grants, func(grant api.SecretGrant) bool {
			return grant.Name == secret.Name && grant.Inline == nil && grant.InlineID == ""
		})
		if !granted || value == "" {
			continue
		}
		if _, err := a.client.RotateSecret(ctx, secret.Name, value); err != nil {
			return fmt.Errorf("taking the secret %s from $%s: %w", secret.Name, secret.FromEnv, err)
		}
	}
	return nil
}
