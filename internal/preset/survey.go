package preset

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// tools holds the reader of each tool's configuration. None runs the tool,
// which would read the project's configuration too.
var tools = map[string]func(*survey){
	"npm": surveyNPM, "go": surveyGo, "pip": surveyPip, "apt": surveyApt, "cargo": surveyCargo, "conda": surveyConda,
}

// withheld stands for the value of a variable that looks like a credential.
const withheld = "withheld-credential"

var (
	reference  = regexp.MustCompile(`\$\{(\w+)\??\}`)
	secretName = regexp.MustCompile(`(?i)token|key|secret|pass|auth|cred`)
	condaToken = regexp.MustCompile(`^(/conda)?/t/[^/]+`)
)

// machine is where configuration is read from.
type machine struct {
	root, home string
	environ    []string
}

func (m machine) env(name string) string {
	for _, pair := range m.environ {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

func (m machine) system(path string) string { return filepath.Join(m.root, path) }

// user returns "" without a home, and never a path in the current folder.
func (m machine) user(path string) string {
	if !filepath.IsAbs(m.home) {
		return ""
	}
	return filepath.Join(m.home, path)
}

func (m machine) userConfig(path string) string {
	if dir := m.env("XDG_CONFIG_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, path)
	}
	return m.user(filepath.Join(".config", path))
}

// expand fills in ${NAME}.
func (m machine) expand(text string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		name := reference.FindStringSubmatch(match)[1]
		if secretName.MatchString(name) {
			return withheld
		}
		return m.env(name)
	})
}

// survey is one reading of a tool's configuration.
type survey struct {
	machine
	preset  *Preset
	sources []source
}

// source is a place that a tool downloads from.
type source struct {
	name string
	host string // with its port
	path string // with no final slash
}

func (s *survey) notef(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(s.preset.Notes, note) {
		s.preset.Notes = append(s.preset.Notes, note)
	}
}

// read returns a file's text, or "" if there is none.
func (s *survey) read(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	text, err := config.ReadText(path)
	if err != nil {
		s.notef("%v", err)
	}
	return text
}

func (s *survey) setenv(name, value string) {
	if value != "" {
		s.preset.Env = append(s.preset.Env, name+"="+value)
	}
}

// source allows a URL, and returns it as the sandbox should use it: with no
// credentials. It returns "" for one that a sandbox cannot use.
func (s *survey) source(text string) string {
	u, err := url.Parse(s.expand(strings.TrimSpace(text)))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" {
		s.notef("a source is left out: it is not an http or https URL")
		return ""
	}
	if u.User != nil || u.RawQuery != "" || condaToken.MatchString(u.Path) {
		s.notef("your login for %s stays outside; if it is needed, see `paddock secret set --help`", u.Hostname())
	}
	u.User, u.RawQuery, u.ForceQuery, u.Fragment = nil, "", false, ""
	u.Path, u.RawPath = condaToken.ReplaceAllString(u.Path, "$1"), condaToken.ReplaceAllString(u.RawPath, "$1")
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	name, addr, _ := policy.ParseHost(u.Hostname())
	if name == "localhost" || addr.IsLoopback() { // which inside would be the sandbox itself
		name, u.Host = api.HostName, net.JoinHostPort(api.HostName, port)
	}
	found := source{name: name, host: net.JoinHostPort(u.Hostname(), port), path: strings.TrimRight(u.EscapedPath(), "/")}
	if _, err := policy.ParseAllow(found.host + found.path); err != nil || strings.Contains(u.String(), withheld) || strings.Contains(found.host+u.Path, "*") {
		s.notef("a source on %s is left out: its URL holds a credential, or no rule can allow it", u.Hostname())
		return ""
	}
	s.sources = append(s.sources, found)
	return u.String()
}

// eachSource is source for a list.
func (s *survey) eachSource(texts []string) (urls []string) {
	for _, text := range texts {
		if clean := s.source(text); clean != "" {
			urls = append(urls, clean)
		}
	}
	return urls
}

// readINI adds a file's values to a table, by "section.key", or "key" if there
// is no section. An indented line continues a value if continued is set.
func readINI(text string, continued bool, into map[string]string) {
	var section, key string
	for raw := range strings.Lines(text) {
		line := strings.TrimSpace(raw)
		switch {
		case line == "" || line[0] == '#' || line[0] == ';':
		case continued && key != "" && (raw[0] == ' ' || raw[0] == '\t'):
			into[key] += " " + line
		case line[0] == '[':
			section, key = strings.Trim(line, "[] ")+".", ""
		default:
			separators := "="
			if continued {
				separators = "=:"
			}
			if at := strings.IndexAny(line, separators); at > 0 {
				key = section + strings.TrimSpace(line[:at])
				if continued {
					key = strings.ReplaceAll(strings.ToLower(key), "_", "-")
				}
				into[key] = strings.TrimSpace(line[at+1:])
			}
		}
	}
}
