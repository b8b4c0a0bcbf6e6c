package preset

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"

	"github.com/paddock-sandbox/paddock/api"
)

func surveyNPM(s *survey) {
	fromEnv := map[string]string{}
	for _, pair := range s.environ {
		name, value, _ := strings.Cut(pair, "=")
		if key, ok := strings.CutPrefix(strings.ToLower(name), "npm_config_"); ok && value != "" {
			fromEnv[key] = value
		}
	}
	values := map[string]string{}
	for _, path := range []string{
		s.system("etc/npmrc"), s.system("usr/etc/npmrc"), s.system("usr/local/etc/npmrc"),
		cmp.Or(fromEnv["globalconfig"], s.nodeConfig(fromEnv["prefix"])), cmp.Or(fromEnv["userconfig"], s.user(".npmrc")),
	} {
		readINI(s.read(path), false, values)
	}
	maps.Copy(values, fromEnv)
	if values["registry"] == "" {
		s.source("https://registry.npmjs.org/")
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if key != "registry" && (key[0] != '@' || !strings.HasSuffix(key, ":registry")) || values[key] == "" {
			continue
		}
		value, _, _ := strings.Cut(values[key], " ") // a comment may follow
		registry := s.source(strings.Trim(value, `"'`))
		s.setenv("npm_config_"+key, registry)
		if key == "registry" {
			s.setenv("YARN_NPM_REGISTRY_SERVER", registry)
			s.setenv("COREPACK_NPM_REGISTRY", strings.TrimRight(registry, "/"))
		}
	}
}

// nodeConfig is the global npmrc of the Node that PATH finds.
func (s *survey) nodeConfig(prefix string) string {
	for _, dir := range filepath.SplitList(s.env("PATH")) {
		if node, err := filepath.EvalSymlinks(filepath.Join(dir, "node")); prefix == "" && err == nil && filepath.IsAbs(dir) {
			prefix = filepath.Dir(filepath.Dir(node))
		}
	}
	if prefix == "" {
		return ""
	}
	return filepath.Join(prefix, "etc", "npmrc")
}

var goProxyEntry = regexp.MustCompile(`[^,|]+[,|]?`)

func surveyGo(s *survey) {
	file := map[string]string{}
	readINI(cmp.Or(s.read(cmp.Or(s.env("GOENV"), s.userConfig("go/env"))), s.read(s.user("Library/Application Support/go/env"))), false, file)
	get := func(name string) string { return cmp.Or(s.env(name), file[name]) }
	withScheme := func(text string) string {
		if !strings.Contains(text, ":/") {
			return "https://" + text
		}
		return text
	}
	var proxies string
	for _, entry := range goProxyEntry.FindAllString(cmp.Or(get("GOPROXY"), "https://proxy.golang.org"), -1) {
		proxy := strings.TrimRight(entry, ",|")
		separator := entry[len(proxy):]
		if proxy = strings.TrimSpace(proxy); proxy != "direct" && proxy != "off" {
			proxy = s.source(withScheme(proxy))
		}
		if proxy != "" {
			proxies += proxy + separator
		}
	}
	if get("GOPROXY") != "" {
		s.setenv("GOPROXY", strings.TrimRight(proxies, ",|"))
	}
	// The database is "off", or NAME[+KEY] [URL]. The key is public.
	database := strings.Fields(get("GOSUMDB"))
	switch {
	case len(database) == 0:
		s.source("https://sum.golang.org")
	case len(database) > 1:
		database = []string{database[0], s.source(withScheme(database[1]))}
	case database[0] != "off":
		name, _, _ := strings.Cut(database[0], "+")
		s.source("https://" + name)
	}
	s.setenv("GOSUMDB", strings.Join(database, " "))
	for _, name := range []string{"GOPRIVATE", "GONOPROXY", "GONOSUMDB"} {
		s.setenv(name, get(name))
	}
}

func surveyPip(s *survey) {
	values := map[string]string{}
	paths := []string{s.system("etc/xdg/pip/pip.conf"), s.system("etc/pip.conf"), s.user(".pip/pip.conf"), s.userConfig("pip/pip.conf"), s.env("PIP_CONFIG_FILE")}
	if s.env("PIP_CONFIG_FILE") == os.DevNull {
		paths = nil
	}
	for _, path := range paths {
		readINI(s.read(path), true, values)
	}
	get := func(key string) string {
		return cmp.Or(s.env("PIP_"+strings.ToUpper(strings.ReplaceAll(key, "-", "_"))), values["install."+key], values["global."+key])
	}
	pip, uv := get("index-url"), cmp.Or(s.env("UV_DEFAULT_INDEX"), s.env("UV_INDEX_URL"))
	if pip == "" && uv == "" {
		s.source("https://pypi.org/simple")
	} else {
		s.setenv("PIP_INDEX_URL", s.source(cmp.Or(pip, uv)))
		s.setenv("UV_DEFAULT_INDEX", s.source(cmp.Or(uv, pip)))
	}
	extra := strings.Join(s.eachSource(strings.Fields(cmp.Or(get("extra-index-url"), s.env("UV_EXTRA_INDEX_URL")))), " ")
	s.setenv("PIP_EXTRA_INDEX_URL", extra)
	s.setenv("UV_EXTRA_INDEX_URL", extra)
	// Pip ignores a plain HTTP index that it has not been told to trust.
	trusted := strings.Fields(get("trusted-host"))
	for _, source := range s.sources {
		if source.name == api.HostName {
			trusted = append(trusted, source.name)
		}
	}
	s.setenv("PIP_TRUSTED_HOST", strings.Join(slices.Compact(trusted), " "))
}

// cargoConfig is the part of cargo's configuration that says where crates come from.
type cargoConfig struct {
	Source     map[string]cargoSource `toml:"source,omitempty"`
	Registries map[string]cargoSource `toml:"registries,omitempty"`
}

type cargoSource struct {
	ReplaceWith string `toml:"replace-with,omitempty"`
	Registry    string `toml:"registry,omitempty"`
	Index       string `toml:"index,omitempty"`
}

// cargoFile is found from every folder, and yields to any other.
const cargoFile = "/.cargo/config.toml"

func surveyCargo(s *survey) {
	var own cargoConfig
	if home := cmp.Or(s.env("CARGO_HOME"), s.user(".cargo")); home != "" {
		text := cmp.Or(s.read(filepath.Join(home, "config")), s.read(filepath.Join(home, "config.toml")))
		if toml.Unmarshal([]byte(text), &own) != nil {
			s.notef("cargo's configuration in %s is not valid, and is ignored", home)
			own = cargoConfig{}
		}
	}
	index := func(text string) string {
		plain := strings.TrimPrefix(text, "sparse+")
		if plain == "" {
			return ""
		} else if clean := s.source(plain); clean != "" {
			return text[:len(text)-len(plain)] + clean
		}
		return ""
	}
	inside := cargoConfig{Source: map[string]cargoSource{}, Registries: map[string]cargoSource{}}
	for _, name := range slices.Sorted(maps.Keys(own.Registries)) {
		if url := index(own.Registries[name].Index); url != "" {
			inside.Registries[name] = cargoSource{Index: url}
		}
	}
	for _, pair := range slices.Sorted(slices.Values(s.environ)) {
		if name, value, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "CARGO_REGISTRIES_") && strings.HasSuffix(name, "_INDEX") {
			s.setenv(name, index(value))
		}
	}
	mirror := "crates-io"
	for range own.Source { // a replacement may be replaced in turn
		mirror = cmp.Or(own.Source[mirror].ReplaceWith, mirror)
	}
	if url := index(cmp.Or(own.Source[mirror].Registry, own.Registries[mirror].Index)); url != "" && mirror != "crates-io" {
		inside.Source["crates-io"] = cargoSource{ReplaceWith: mirror}
		if own.Source[mirror].Registry != "" {
			inside.Source[mirror] = cargoSource{Registry: url}
		}
	} else {
		s.source("https://index.crates.io")
	}
	if content, err := toml.Marshal(inside); err == nil && len(inside.Source)+len(inside.Registries) > 0 {
		s.addFile(cargoFile, content)
	}
}

// condaConfig is the part of a condarc that says where packages come from.
type condaConfig struct {
	Alias    string            `yaml:"channel_alias,omitempty"`
	Channels []string          `yaml:"channels,omitempty"`
	Defaults []string          `yaml:"default_channels,omitempty"`
	Custom   map[string]string `yaml:"custom_channels,omitempty"`
}

const condaFile = "/etc/conda/.condarc"

func surveyConda(s *survey) {
	var own condaConfig
	for _, path := range []string{
		s.system("etc/conda/.condarc"), s.system("etc/conda/condarc"), s.system("opt/conda/.condarc"), s.userConfig("conda/.condarc"),
		s.user(".conda/.condarc"), s.user(".condarc"), s.user(".mambarc"), s.env("CONDARC"),
	} {
		earlier := own.Channels
		if own.Channels = nil; yaml.Unmarshal([]byte(s.read(path)), &own) != nil {
			s.notef("%s is not valid, and some of it is ignored", path)
		}
		own.Channels = append(own.Channels, earlier...)
	}
	own.Channels = append(strings.Fields(strings.ReplaceAll(s.env("CONDA_CHANNELS"), ",", " ")), own.Channels...)
	inside := condaConfig{Custom: map[string]string{}}
	if alias := cmp.Or(s.env("CONDA_CHANNEL_ALIAS"), own.Alias); alias != "" {
		inside.Alias = s.source(alias)
	} else {
		s.source("https://conda.anaconda.org")
	}
	channel := func(name string) string {
		if strings.Contains(name, "://") {
			return s.source(name)
		}
		return name
	}
	for _, list := range []struct{ from, to *[]string }{{&own.Channels, &inside.Channels}, {&own.Defaults, &inside.Defaults}} {
		for _, name := range *list.from {
			if name = channel(name); name != "" {
				*list.to = append(*list.to, name)
			}
		}
	}
	if own.Defaults == nil && (own.Channels == nil || slices.Contains(own.Channels, "defaults")) {
		s.source("https://repo.anaconda.com/pkgs")
	}
	for _, name := range slices.Sorted(maps.Keys(own.Custom)) {
		if url := s.source(own.Custom[name]); url != "" {
			inside.Custom[name] = url
		}
	}
	if content, err := yaml.Marshal(inside); err == nil && string(content) != "{}\n" {
		s.addFile(condaFile, content)
	}
}

func (s *survey) addFile(path string, content []byte) {
	s.preset.Setups = append(s.preset.Setups, Setup{Unless: path, Files: func() []File { return []File{{path, content}} }})
}
