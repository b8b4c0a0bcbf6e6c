package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/paths"
	"github.com/paddock-sandbox/paddock/internal/policy"
	"github.com/paddock-sandbox/paddock/internal/preset"
)

func (a *app) netPresetsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "presets [NAME...]",
		Short: "List the presets, or show what some mean on this machine",
		Long: `List the presets, or show what some mean on this machine.

To add one, or add to one, write NAME.toml in the folder "presets" beside your
paddock.toml, with a line such as: allow = ["example.com", "GET *.example.org"]`,
		Example: "  paddock net presets\n  paddock net presets npm",
		RunE:    func(_ *cobra.Command, names []string) error { return a.showPresets(names) },
	}
}

func (a *app) showPresets(names []string) error {
	catalog, err := presetCatalog()
	if err != nil {
		return err
	}
	detailed := len(names) > 0
	if !detailed {
		names = catalog.Names()
	}
	var all []*preset.Preset
	var rows [][]string
	for _, name := range names {
		resolved, err := catalog.Resolve(strings.ToLower(strings.TrimPrefix(name, "@")))
		if err != nil {
			return err
		}
		all, rows = append(all, resolved), append(rows, []string{"@" + resolved.Name, resolved.Description})
		for i, values := range [][]string{resolved.Rules, resolved.Env, resolved.Notes} {
			for _, value := range values {
				if detailed {
					rows = append(rows, []string{[]string{"  allow", "  env", "  note"}[i], value})
				}
			}
		}
	}
	if a.json {
		return a.printJSON(all)
	}
	return a.printColumns(rows)
}

func presetCatalog() (*preset.Catalog, error) {
	dirs, err := paths.Default()
	return preset.Open(dirs.Config), err
}

// checkPresets refuses a bad preset before any work is done, and passes on the notes of the good.
func (a *app) checkPresets(allow, deny []string) error {
	for _, name := range policy.PresetNames(allow, deny) {
		resolved, err := resolvePreset(name)
		if err != nil {
			return err
		}
		for _, note := range resolved.Notes {
			a.sayf("@%s: %s", name, note)
		}
	}
	return nil
}

func resolvePreset(name string) (*preset.Preset, error) {
	catalog, err := presetCatalog()
	if err != nil {
		return nil, err
	}
	return catalog.Resolve(name)
}

// definePresets makes an approval cover what a project's presets mean.
func definePresets(files *config.Config, err error) (*config.Config, error) {
	if err != nil {
		return nil, err
	}
	return files, files.DefinePresets(func(name string) ([]string, error) {
		resolved, err := resolvePreset(name)
		if err != nil {
			return nil, err
		}
		return resolved.Rules, nil
	})
}
