// Package untrusted says what a sandbox that reads a stranger's text must not
// have: a secret that it can read, or a way to publish what it has read.
package untrusted

import (
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/keylike"
)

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
	// Preset returns the rules of a preset.
	Preset func(name string) ([]string, error)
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
	in.checkVariables(request)
	networks := []api.Network{request.Network}
	if request.Setup != nil { // it runs the checkout's scripts
		networks = append(networks, request.Setup.Network)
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

func (in *inspection) checkVariables(request api.CreateRequest) {
	const remedy = "store it with `paddock secret set NAME --host HOST`, and pass --secret NAME"
	keys := in.ownKeys()
	holdsKey := func(text string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return strings.Contains(text, key) })
	}
	for _, pair := range request.Env {
		name, value, _ := strings.Cut(string(pair), "=")
		replaced := slices.ContainsFunc(request.Network.Secrets, func(grant api.SecretGrant) bool { return grant.Holder() == name })
		if !replaced && value != "" && (keylike.Is(name, value) || in.namesSecret(name) || holdsKey(value)) {
			in.faultf("a secret in the plain variable %s: %s", name, remedy)
		}
	}
	if slices.ContainsFunc(in.Argv, holdsKey) {
		in.faultf("a secret in the command's arguments: %s", remedy)
	}
}

// ownKeys returns the caller's keys, which stay keys under any other name.
func (in *inspection) ownKeys() (values []string) {
	const shortest = 8 // a shorter one would be found in any text
	for _, pair := range in.Environ {
		if name, value, _ := strings.Cut(pair, "="); len(value) >= shortest && (keylike.Is(name, value) || in.namesSecret(name)) {
			values = append(values, value)
		}
	}
	return values
}

func (in *inspection) namesSecret(variable string) bool {
	return slices.ContainsFunc(in.Stored, func(secret api.Secret) bool { return secret.Name == variable || secret.FromEnv == variable })
}
