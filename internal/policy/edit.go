package policy

import (
	"maps"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
)

// Edit applies a change to a network, whose rules it leaves in their standard
// form and each once. After an error the network is as it was.
func Edit(network *api.Network, change api.NetworkChange) error {
	allow, err := editList(network.Allow, change.Allow, change.RemoveAllow)
	if err != nil {
		return err
	}
	deny, err := editList(network.Deny, change.Deny, change.RemoveDeny)
	if err != nil {
		return err
	}
	known := map[string]api.Preset{}
	maps.Copy(known, network.Presets)
	maps.Copy(known, change.Presets)
	network.Allow, network.Deny, network.Presets = allow, deny, nil
	network.ExposeKeys = network.ExposeKeys || change.ExposeKeys
	for _, name := range PresetNames(allow, deny) {
		if preset, ok := known[name]; ok {
			if network.Presets == nil {
				network.Presets = map[string]api.Preset{}
			}
			network.Presets[name] = preset
		}
	}
	return nil
}

func editList(rules, add, remove []string) (edited []string, err error) {
	seen := map[string]bool{}
	for i, text := range slices.Concat(remove, rules, add) {
		if i == len(remove)+len(rules) { // what was removed may be added again
			clear(seen)
			for _, rule := range edited {
				seen[rule] = true
			}
		}
		rule, err := Standard(text)
		if err != nil {
			return nil, err
		}
		if i >= len(remove) && !seen[rule] {
			edited = append(edited, rule)
		}
		seen[rule] = true
	}
	return edited, nil
}

// PresetNames lists the presets among some rules, each once and without its @.
func PresetNames(lists ...[]string) (names []string) {
	for _, text := range slices.Concat(lists...) {
		if !strings.Contains(text, "@") {
			continue
		}
		if rule, err := Parse(text); err == nil && rule.Preset != "" && !slices.Contains(names, rule.Preset) {
			names = append(names, rule.Preset)
		}
	}
	return names
}
