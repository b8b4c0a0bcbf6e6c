//go:build linux

package secret

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	// A shorter value could not be told from ordinary text in a reply.
	minValueBytes = 4
	maxValueBytes = 16 << 10
	maxListed     = 64 // hosts, headers or parameters of a secret; secrets of a sandbox
	minRefresh    = time.Second
)

var (
	validName      = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,127}$`)
	validHeader    = regexp.MustCompile(`^[A-Za-z0-9_-]{1,128}$`)
	validParameter = regexp.MustCompile(`^[A-Za-z0-9_.~$\[\]-]{1,128}$`)
)

// framingHeaders say where a request goes and how it is read.
var framingHeaders = []string{
	"Host", "Connection", "Content-Length", "Transfer-Encoding", "Te", "Trailer", "Upgrade",
	"Keep-Alive", "Proxy-Authorization", "Proxy-Connection", "Accept-Encoding", "Range",
}

// checkName does not repeat a bad name, which is often the value in the wrong place.
func checkName(name string) error {
	if !validName.MatchString(name) {
		return api.Errorf(api.Invalid, "a secret's name must be that of a variable, such as GITHUB_TOKEN").
			WithHint("Use up to 128 letters, digits and underscores, and do not begin with a digit.")
	}
	return nil
}

func checkValue(value string) error {
	var problem string
	switch {
	case value == "":
		problem = "is empty"
	case len(value) < minValueBytes:
		problem = "is shorter than 4 bytes, too short to be found in replies"
	case len(value) > maxValueBytes:
		problem = "is longer than 16 KiB"
	case strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r == 0x7f || r == '\uFFFD' }):
		problem = "holds a line break, a control character or bytes that are not UTF-8"
	case strings.TrimSpace(value) != value:
		problem = "begins or ends with a space"
	default:
		return nil
	}
	return api.Errorf(api.Invalid, "the secret's value %s", problem).
		WithHint("A secret is one line of text that can go in an HTTP header, such as an API key or a token.")
}

// normalize checks a spec, and returns it with its lists in their standard form.
func normalize(spec api.SecretSpec, now time.Time) (_ api.SecretSpec, err error) {
	if len(spec.Hosts) == 0 {
		return spec, api.Errorf(api.Invalid, "a new secret needs the hosts that it may be sent to").
			WithHint("Add --host, as in --host api.github.com.")
	}
	if spec.Hosts, err = standardize(spec.Hosts, standardHost); err != nil {
		return spec, err
	}
	if spec.Headers, err = standardize(spec.Headers, standardHeader); err != nil {
		return spec, err
	}
	if spec.Query, err = standardize(spec.Query, standardParameter); err != nil {
		return spec, err
	}
	return spec, cmp.Or(checkSource(spec), checkLimits(spec, now))
}

func standardize(list []string, standard func(string) (string, error)) (out []string, _ error) {
	if len(list) > maxListed {
		return nil, api.Errorf(api.Invalid, "a secret can have at most %d each of hosts, headers and query parameters", maxListed)
	}
	for _, item := range list {
		item, err := standard(item)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(out, item) {
			out = append(out, item)
		}
	}
	return out, nil
}

func standardHeader(name string) (string, error) {
	if !validHeader.MatchString(name) {
		return "", api.Errorf(api.Invalid, "a secret's header must be a name alone, such as X-Api-Key").
			WithHint("The program in the sandbox writes the header, with the placeholder where the key belongs.")
	}
	name = http.CanonicalHeaderKey(name)
	if slices.Contains(framingHeaders, name) {
		return "", api.Errorf(api.Invalid, "the header %s cannot carry a secret", name).WithHint("Name the header in which the service expects its key.")
	}
	return name, nil
}

func standardParameter(name string) (string, error) {
	if !validParameter.MatchString(name) {
		return "", api.Errorf(api.Invalid, "a secret's query parameter must be a name alone, such as api_key")
	}
	return name, nil
}

func checkLimits(spec api.SecretSpec, now time.Time) error {
	switch {
	case spec.MaxRequests < 0:
		return api.Errorf(api.Invalid, "a secret's cap on requests cannot be negative")
	case !spec.ExpiresAt.IsZero() && !spec.ExpiresAt.After(now):
		return api.Errorf(api.Invalid, "the secret's expiry, %s, has passed", spec.ExpiresAt.UTC().Format(time.RFC3339)).
			WithHint("Give a later one with --expires, or give --host to set the secret afresh.")
	case spec.RefreshMS != 0 && (spec.FromCommand == "" || spec.RefreshMS < minRefresh.Milliseconds()):
		return api.Errorf(api.Invalid, "a refresh interval needs a command, and must be at least %s", minRefresh)
	}
	return nil
}

func checkSource(spec api.SecretSpec) error {
	given := spec.Value != "" || spec.FromEnv != ""
	switch {
	case spec.OAuth != nil && (given || spec.FromCommand != ""), given && spec.FromCommand != "":
		return api.Errorf(api.Invalid, "a secret has one source: a value, a command or an OAuth login")
	case spec.OAuth != nil:
		return checkLogin(spec.OAuth)
	case spec.FromCommand != "":
		return nil
	case spec.FromEnv != "" && !validName.MatchString(spec.FromEnv):
		return api.Errorf(api.Invalid, "a secret's source must be the name of a variable, without a $")
	}
	return checkValue(spec.Value)
}

func checkLogin(login *api.OAuth) error {
	if u, err := url.Parse(login.TokenURL); err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil {
		return api.Errorf(api.Invalid, "an OAuth login's token URL must be https://HOST/PATH")
	}
	if checkValue(login.RefreshToken) != nil {
		return api.Errorf(api.Invalid, "the OAuth login has no usable refresh token").WithHint("Log in again on the host.")
	}
	if login.AccessToken == "" {
		return nil // the first request gets one
	}
	return checkValue(login.AccessToken)
}
