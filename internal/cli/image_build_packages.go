package cli

import (
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
)

// installer is a package manager. Its script is given the packages as arguments.
type installer struct{ name, preset, program, script string }

var (
	aptInstaller = installer{"apt", "@apt", "apt-get", `export DEBIAN_FRONTEND=noninteractive
apt-get -q update --error-on=any
apt-get -q install -y --no-install-recommends -o Dpkg::Use-Pty=0 "$@"
rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin /var/cache/apt/archives/*.deb`}
	npmInstaller = installer{"npm", "@npm", "npm", `cache=$(mktemp -d)
npm install --global --no-audit --no-fund --no-update-notifier --cache "$cache" "$@"
rm -rf "$cache"`}
	// Variables serve where an older pip would refuse the flags.
	pipInstaller = installer{"pip", "@pypi", "python3", `export PIP_BREAK_SYSTEM_PACKAGES=1 PIP_ROOT_USER_ACTION=ignore
python3 -m pip install --no-cache-dir --disable-pip-version-check "$@"`}
)

// addPackages adds a step for each list, and returns the settings with the presets that those need.
func (f *buildFlags) addPackages(request *api.BuildRequest) (config.Settings, error) {
	settings := slices.Clone(f.given)
	for i, tool := range []installer{aptInstaller, npmInstaller, pipInstaller} {
		lists := [][]string{f.apt, f.npm, f.pip}[i]
		if len(lists) == 0 {
			continue
		}
		packages := splitPackages(strings.Join(lists, " "))
		if len(packages) == 0 || slices.ContainsFunc(packages, func(name string) bool { return name[0] == '-' }) {
			return nil, badUsage{api.Errorf(api.Invalid, "--%s takes the names of packages", tool.name).WithHint("For options, write a Dockerfile.")}
		}
		request.Steps = append(request.Steps, tool.step(packages))
		settings = append(settings, config.Setting{Key: config.Allow, Value: tool.preset})
	}
	return settings, nil
}

func (i installer) step(packages []string) api.BuildStep {
	check := "command -v " + i.program + " >/dev/null || { echo 'The image has no " + i.program + ".'; exit 127; }\n"
	return api.BuildStep{
		Title: "--" + i.name + " " + strings.Join(packages, " "), User: "root",
		Run: append([]string{"/bin/sh", "-ec", check + i.script, i.name}, packages...),
	}
}

// splitPackages splits at spaces and commas, but keeps pip's a[b,c] and a>=1,<2 whole.
func splitPackages(text string) (packages []string) {
	for word := range strings.FieldsSeq(text) {
		first := len(packages)
		for part := range strings.SplitSeq(word, ",") {
			last := len(packages) - 1
			switch {
			case part == "":
			case last >= first && (strings.ContainsAny(part[:1], "<>=!~") || strings.Count(packages[last], "[") > strings.Count(packages[last], "]")):
				packages[last] += "," + part
			default:
				packages = append(packages, part)
			}
		}
	}
	return packages
}
