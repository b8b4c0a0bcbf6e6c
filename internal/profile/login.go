package profile

import (
	"cmp"
	"crypto/rand"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
)

// PlaceholderPrefix begins what an agent gets in place of its key.
const PlaceholderPrefix = "paddock-placeholder-"

// Access is how an agent reaches its model.
type Access struct {
	// Kind and Origin describe the login, as in "API key" and "$OPENAI_API_KEY".
	Kind, Origin string
	// URL is the model's address. It is nil if the profile names none.
	URL *url.URL
	// Variable is where the agent finds Placeholder, if not in a file.
	Variable, Placeholder string
	// Grant is the secret to add, if there is one.
	Grant *api.SecretGrant
	// Granted says that the user has given the secret, and its placeholder is the daemon's to choose.
	Granted bool
	// Missing lists where a key was looked for, if none was found.
	Missing []string
}

// Host is the model's host as a rule names it.
func (a Access) Host() string {
	if a.URL.Port() == "" && a.URL.Hostname() == api.HostName {
		return api.HostName + map[string]string{"http": ":80", "https": ":443"}[a.URL.Scheme]
	}
	return a.URL.Host
}

// chooseLogin prefers a secret that the user names, then what the agent itself
// would find, and last a stored secret that has the name of a login's variable.
func (p *Plan) chooseLogin() error {
	v, candidates := p.values, p.candidates()
	for _, l := range candidates {
		if slices.Contains(v.Granted, v.text(l.Variable)) {
			p.Access.Granted, p.Access.Variable, p.loginSettings = true, v.text(l.Variable), l.Settings
			return p.aim(l, "--secret")
		}
	}
	for _, l := range candidates {
		if spec, origin := p.credential(l); spec != nil {
			return p.grant(l, origin, spec)
		}
	}
	for _, l := range candidates {
		if slices.Contains(v.Stored, v.text(l.Variable)) {
			return p.grant(l, "Paddock's stored secrets", nil)
		}
	}
	if len(candidates) == 0 {
		return nil
	}
	last := candidates[len(candidates)-1]
	for _, l := range candidates {
		if name := v.text(l.Variable); name != "" && (l.Final || !last.Final) {
			p.Access.Missing = append(p.Access.Missing, name)
		}
	}
	return p.aim(last, "")
}

// candidates ends at a final login that applies.
func (p *Plan) candidates() (found []login) {
	for _, l := range p.Profile.Logins {
		if l.When != "" && p.values.text(l.When) == "" || p.values.text(l.Unless) != "" || p.values.text(l.URL) == "" {
			continue
		}
		if found = append(found, l); l.Final {
			break
		}
	}
	return found
}

func (p *Plan) credential(l login) (_ *api.SecretSpec, origin string) {
	v := p.values
	if key := v.text(l.Key); key != "" {
		return &api.SecretSpec{Value: key}, v.origin
	}
	if command := v.text(l.KeyCommand); command != "" {
		return &api.SecretSpec{FromCommand: command}, "the helper in " + v.origin
	}
	o := l.OAuth
	if o == nil || dig(v.document(o.File), o.RefreshToken) == nil {
		return nil, ""
	}
	shared := &api.OAuthFile{
		Path: v.hostPath(o.File), AccessToken: o.AccessToken, RefreshToken: o.RefreshToken,
		ExpiresAtMS: o.ExpiresAtMS, RefreshedAt: o.RefreshedAt,
	}
	if o.Lock != "" {
		shared.Lock = v.hostPath(o.Lock)
	}
	return &api.SecretSpec{OAuth: &api.OAuth{TokenURL: o.TokenURL, ClientID: o.ClientID, JSON: true, File: shared}}, v.shown(o.File)
}

// aim settles where the model is.
func (p *Plan) aim(l login, origin string) error {
	address, err := url.Parse(p.values.text(l.URL))
	if err != nil || address.Hostname() == "" || strings.Contains(address.Host, "*") || address.User != nil ||
		address.Scheme != "https" && address.Scheme != "http" {
		return api.Errorf(api.Invalid, "%s's base URL, from %s, is not of the form https://host/path", p.Profile.Name, p.values.origin).
			WithHint("Correct it. It may not hold a password, which the sandbox could read.")
	}
	if host := address.Hostname(); host == "localhost" || net.ParseIP(host).IsLoopback() {
		p.local, address.Host = address.Host, strings.TrimSuffix(api.HostName+":"+address.Port(), ":")
	}
	p.Access.Kind, p.Access.Origin, p.Access.URL = cmp.Or(l.Kind, "key"), origin, address
	return nil
}

// redirect points URLs of a model on this machine at the name that it has in a sandbox.
func (p *Plan) redirect(text string) string {
	if p.local == "" {
		return text
	}
	return strings.ReplaceAll(text, "://"+p.local, "://"+p.Access.URL.Host)
}

// grant gives the agent a placeholder for spec, or for the stored secret if that is nil.
func (p *Plan) grant(l login, origin string, spec *api.SecretSpec) error {
	if err := p.aim(l, origin); err != nil {
		return err
	}
	a := &p.Access
	a.Variable, a.Placeholder, p.loginSettings = p.values.text(l.Variable), PlaceholderPrefix+strings.ToLower(rand.Text()), l.Settings
	if a.URL.Scheme == "http" {
		// No key goes out in the clear, but the agent will not start without one.
		if a.Variable != "" {
			p.env = append(p.env, a.Variable+"="+a.Placeholder)
		}
		return nil
	}
	if spec != nil {
		spec.Hosts, spec.Headers = []string{a.Host()}, l.Headers
	}
	a.Grant = &api.SecretGrant{
		Name: cmp.Or(a.Variable, "AGENT_LOGIN"), NoVariable: a.Variable == "", Placeholder: a.Placeholder, Inline: spec,
	}
	return nil
}

// learnKeys tells the stripper of every key that the user has for this agent, used or not.
func (p *Plan) learnKeys() {
	v := p.values
	for _, l := range p.Profile.Logins {
		_, reference, _ := cutReference(l.Key)
		for choice := range strings.SplitSeq(reference, "|") {
			p.strip.know(v.text("{" + choice + "}"))
		}
		if o := l.OAuth; o != nil {
			p.strip.know(v.text("{" + o.File + "#" + o.AccessToken + "}"))
			p.strip.know(v.text("{" + o.File + "#" + o.RefreshToken + "}"))
		}
	}
}
