package profile

import (
	"archive/tar"
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/tarcopy"
)

// placeholderEnd is how much of a key Claude Code remembers it by.
const placeholderEnd = 20

// Plan is a profile applied to one user.
type Plan struct {
	Profile *Profile
	Access  Access
	// Copied names the user's files and folders that go in.
	Copied []string
	// Withheld names the settings and files that do not, or not whole.
	Withheld []string

	values        *values
	env           []string
	strip         stripper
	files         []file
	documents     map[string]map[string]any // by their path in the sandbox's home
	loginSettings []settingsFile
	// local is the host and port of a model on this machine, as the user names it.
	local string
}

// Plan reads the user's key, settings and instructions.
func (p *Profile) Plan(host Host) (*Plan, error) {
	v := &values{Host: host, profile: p, files: map[string]map[string]any{}}
	plan := &Plan{Profile: p, values: v, documents: map[string]map[string]any{}}
	plan.learnKeys()
	if err := plan.chooseLogin(); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(p.Env)) {
		if value := v.text(p.Env[name]); value != "" {
			plan.env = append(plan.env, name+"="+plan.redirect(plan.strip.redact(value)))
		}
	}
	for _, rules := range p.Settings {
		document := plan.strip.settings(v.document(rules.File), rules)
		plan.documents[p.guestPath(rules.File)] = document
		if len(document) > 0 {
			plan.Copied = append(plan.Copied, path.Base(rules.File))
		}
	}
	plan.Withheld = slices.Sorted(slices.Values(plan.strip.dropped))
	return plan, cmp.Or(v.err, plan.readCopies())
}

func (p *Plan) readCopies() error {
	c := copier{strip: &p.strip}
	for _, name := range p.Profile.Copy {
		before := len(c.files)
		if err := c.add(p.values.hostPath(name), p.Profile.guestPath(name), "", 0); err != nil {
			return err
		}
		if len(c.files) > before && !slices.Contains(p.Copied, path.Base(name)) {
			p.Copied = append(p.Copied, path.Base(name))
		}
	}
	p.files, p.Withheld = c.files, append(p.Withheld, c.withheld...)
	return nil
}

// Agent tells the daemon what to keep for the project.
func (p *Plan) Agent() *api.Agent {
	agent := &api.Agent{Name: p.Profile.Name, Env: api.Texts(p.env)}
	for _, name := range p.Profile.State {
		agent.State = append(agent.State, p.Profile.guestPath(name))
	}
	return agent
}

// Archive returns the files for the sandbox's home, as a tar stream. Commands will start in workdir.
func (p *Plan) Archive(workdir string) ([]byte, error) {
	placeholder := p.Access.Placeholder
	p.values.named = map[string]string{
		"workdir": workdir, "placeholder": placeholder, "placeholder-end": placeholder[max(len(placeholder)-placeholderEnd, 0):],
	}
	for _, rules := range slices.Concat(p.Profile.Settings, p.loginSettings) {
		name := p.Profile.guestPath(rules.File)
		if p.documents[name] == nil {
			p.documents[name] = map[string]any{}
		}
		set, _ := p.values.fill(rules.Set).(map[string]any)
		merge(p.documents[name], set)
	}
	files := slices.Clone(p.files)
	for name, document := range p.documents {
		content, err := encode(name, document)
		if err != nil {
			return nil, err
		}
		files = append(files, file{path: name, content: []byte(p.redirect(string(content)))})
	}
	return pack(files)
}

func encode(name string, document map[string]any) ([]byte, error) {
	if path.Ext(name) == ".toml" {
		return toml.Marshal(document)
	}
	return json.MarshalIndent(document, "", "  ")
}

func pack(files []file) ([]byte, error) {
	slices.SortStableFunc(files, func(a, b file) int { return strings.Compare(a.path, b.path) })
	var out bytes.Buffer
	archive, now := tarcopy.NewWriter(&out), time.Now()
	for _, f := range files {
		entry := tarcopy.Entry{Name: f.path, Type: tar.TypeReg, Perm: 0o600, Modified: now, Size: int64(len(f.content))}
		if f.executable {
			entry.Perm = 0o700
		}
		if err := archive.Add(entry, bytes.NewReader(f.content)); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return out.Bytes(), err
}

// Replaces reports whether a variable that the user gave the sandbox must give
// way to the profile's: it holds one of their keys, or the address of a local model.
func (p *Plan) Replaces(name, value string) bool {
	if name == p.Access.Variable || slices.Contains(p.strip.known, value) {
		return true
	}
	return p.redirect(value) != value && slices.Contains(p.env, name+"="+p.redirect(value))
}
