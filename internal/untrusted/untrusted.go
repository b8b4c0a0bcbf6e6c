// Package untrusted says what a sandbox that reads a stranger's text must not
// have: a secret that it can read, or a way to publish what it has read.
package untrusted

import (
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/keylike"
	"github.com/paddock-sandbox/paddock/internal/profile"
)

const secretRemedy = "store it with `paddock secret set NAME --host HOST`, and pass --secret NAME" //nolint:gosec // advice

// Surroundings are the facts that a request does not hold.
type Surroundings struct {
	// Environ is the caller's own NAME=value pairs, among which are the job's secrets.
	Environ []string
	// Argv is the command that will run.
	Argv []string
	// Stored are the daemon's secrets.
	Stored []api.Secret
	// CodeHosts adds names to the well-known ones, such as those of the checkout's remotes.
	CodeHosts []string
	// Preset says what a preset means.
	Preset func(name string) (api.Preset, error)
	// TierNote is what qualifies the request's tier on this machine.
	TierNote string
}

// inspection gathers all the faults, so that a policy can be mended in one go.
type inspection struct {
	Surroundings
	faults []string
}

func (in *inspection) faultf(format string, args ...any) {
	if fault := fmt.Sprintf(format, args...); !slices.Contains(in.faults, fault) {
		in.faults = append(in.faults, fault)
	}
}

// Check refuses a request that is not fit for untrusted input.
func Check(request api.CreateRequest, around Surroundings) error {
	in := &inspection{Surroundings: around}
	if slices.Index(api.Tiers, request.Isolation) < slices.Index(api.Tiers, api.GVisorTier) {
		in.faultf("the %s tier, which shares this machine's kernel: use gvisor or microvm", request.Isolation)
	}
	if request.Isolation == api.MicroVMTier && in.TierNote != "" {
		in.faultf("the microvm tier, which here is %s: use gvisor", in.TierNote)
	}
	for _, share := range request.Shares {
		if share.Writable {
			in.faultf("a writable share, %s: share it read-only, and take changes as a patch", share.Source)
		}
	}
	for _, volume := range request.Volumes {
		if !volume.ReadOnly {
			in.faultf("a writable volume, %s: add :ro", volume.Name)
		}
	}
	in.checkVariables(request.Env, request.Network.Secrets)
	if request.Agent != nil {
		in.checkVariables(request.Agent.Env, request.Network.Secrets)
	}
	if slices.ContainsFunc(in.Argv, in.holdsKey) {
		in.faultf("a secret in the command's arguments: %s", secretRemedy)
	}
	networks := []api.Network{request.Network}
	if request.Setup != nil { // it runs the checkout's scripts
		networks = append(networks, request.Setup.Network)
		if in.holdsKey(request.Setup.Command) {
			in.faultf("a secret in the set-up's command: %s", secretRemedy)
		}
	}
	for _, network := range networks {
		if err := in.checkNetwork(network); err != nil {
			return err
		}
	}
	if len(in.faults) == 0 {
		return nil
	}
	return api.Errorf(api.Denied, "--untrusted refuses:\n  %s", strings.Join(in.faults, "\n  ")).
		WithHint("Nothing was run. Change the flags, or the file that --config names.")
}

func (in *inspection) checkVariables(pairs []api.Text, grants []api.SecretGrant) {
	for _, pair := range pairs {
		name, value, _ := strings.Cut(string(pair), "=")
		replaced := slices.ContainsFunc(grants, func(grant api.SecretGrant) bool { return grant.Holder() == name })
		if !replaced && value != "" && (in.isKey(name, value) || in.holdsKey(value)) {
			in.faultf("a secret in the plain variable %s: %s", name, secretRemedy)
		}
	}
}

func (in *inspection) isKey(name, value string) bool {
	return !strings.HasPrefix(value, profile.PlaceholderPrefix) && (keylike.Is(name, value) || in.namesSecret(name))
}

// holdsKey finds the caller's keys, which stay keys under any other name.
func (in *inspection) holdsKey(text string) bool {
	const shortest = 8 // a shorter one would be found in any text
	return slices.ContainsFunc(in.Environ, func(pair string) bool {
		name, value, _ := strings.Cut(pair, "=")
		return len(value) >= shortest && strings.Contains(text, value) && in.isKey(name, value)
	})
}

func (in *inspection) namesSecret(variable string) bool {
	return slices.ContainsFunc(in.Stored, func(secret api.Secret) bool { return secret.Name == variable || secret.FromEnv == variable })
}
