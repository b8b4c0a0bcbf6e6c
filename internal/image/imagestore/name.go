//go:build linux

package imagestore

import (
	"regexp"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
)

const (
	latest        = ":latest"
	maxNameLength = 400
	hostPattern   = `(?:[a-zA-Z0-9-]+(?:\.[a-zA-Z0-9-]+)+|localhost|\[[0-9a-fA-F:]+\])(?::\d+)?|[a-zA-Z0-9-]+:\d+`
	wordPattern   = `[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*`
)

var (
	namePattern = regexp.MustCompile(`^(?:(` + hostPattern + `)/)?(` + wordPattern + `(?:/` + wordPattern + `)*)` +
		`(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?$`)
	// digestPattern matches a digest, its start, or a name with a whole one.
	digestPattern = regexp.MustCompile(`^(?:(?:.*@)?sha256:)?([0-9a-f]{12,64})$`)
)

// NormalName returns the one spelling of an image's name: with a tag or else a
// digest, and without the parts that Docker leaves out.
func NormalName(ref string) (string, error) {
	parts := namePattern.FindStringSubmatch(ref)
	if parts == nil || len(ShortName(ref)) > maxNameLength { // so that the normal form of a name is a name
		return "", api.Errorf(api.Invalid, "%.200q is not an image's name", ref).
			WithHint("Write [REGISTRY/]NAME[:TAG] or NAME@sha256:DIGEST, with NAME in lower case.")
	}
	host, repository, version := strings.ToLower(parts[1]), parts[2], parts[3]
	switch {
	case parts[4] != "":
		version = parts[4]
	case version == "":
		version = latest
	}
	if host != "" && host != "docker.io" && host != "index.docker.io" {
		return host + "/" + repository + version, nil
	}
	if short, ok := strings.CutPrefix(repository, "library/"); ok && !strings.Contains(short, "/") {
		repository = short
	}
	return repository + version, nil
}

// ShortName leaves out a tag of "latest".
func ShortName(name string) string { return strings.TrimSuffix(name, latest) }

// IsDigest reports whether ref could be a bare digest, or the start of one.
func IsDigest(ref string) bool { return digestPattern.MatchString(ref) && !strings.Contains(ref, "@") }

// NewTag is NewName for a name that the user chose, which cannot claim a digest.
func (s *Store) NewTag(name string) (string, error) {
	if digestPattern.MatchString(name) {
		return "", api.Errorf(api.Invalid, "%.200q cannot be a tag: it looks like a digest", name).WithHint("Write NAME or NAME:TAG.")
	}
	return s.NewName(name)
}

// NewName checks that an image may be given the name, and returns its normal form.
func (s *Store) NewName(name string) (string, error) {
	name, err := NormalName(name)
	if err != nil {
		return "", err
	}
	if ShortName(name) == api.HostImage {
		return "", api.Errorf(api.Conflict, "the name %q stands for this machine's own programs", api.HostImage).WithHint("Choose another.")
	}
	return name, s.CheckName(ShortName(name))
}
