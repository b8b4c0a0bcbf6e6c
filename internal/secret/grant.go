//go:build linux

package secret

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api"
	"github.com/paddock-sandbox/paddock/internal/policy"
)

// inlinePrefix begins the id of an inline secret. No name can have it.
const inlinePrefix = "inline-"

// A placeholder needs no escaping in a header, a URL, JSON or a shell.
var validPlaceholder = regexp.MustCompile(`^[A-Za-z0-9_.~-]{12,}$`)

func isInline(key string) bool { return strings.HasPrefix(key, inlinePrefix) }

func keyOf(grant api.SecretGrant) string { return cmp.Or(grant.InlineID, grant.Name) }

// Placeholder is what stands for the named secret, unless a grant chooses otherwise.
// It is the same in every sandbox, so a file that holds it stays good. The
// digest keeps one placeholder from being the beginning of another.
func Placeholder(name string) string {
	digest := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s%s-%x", api.PlaceholderPrefix, name, digest[:6])
}

func placeholderOf(grant api.SecretGrant) string {
	if grant.Placeholder != "" {
		return grant.Placeholder
	}
	return Placeholder(grant.Name)
}

// Environment returns the NAME=placeholder pairs of a sandbox.
func Environment(grants []api.SecretGrant) (pairs []string) {
	for _, grant := range grants {
		if variable := grant.Holder(); variable != "" {
			pairs = append(pairs, variable+"="+placeholderOf(grant))
		}
	}
	return pairs
}

// Hosts returns, for a sandbox's policy, the hosts that its grants let it reach now.
// Those of an expired secret stay, so that the guest is told why it fails.
func (s *Store) Hosts(grants []api.SecretGrant) (hosts []policy.Grant) {
	for _, grant := range grants {
		e := s.find(keyOf(grant))
		if e == nil || e.current() == nil {
			continue
		}
		for _, host := range e.current().Hosts {
			hosts = append(hosts, policy.Grant{Rule: host, Label: "secret " + grant.Name})
		}
	}
	return hosts
}

// Grant checks the grants that are asked for, stores the inline secrets, and
// returns the grants in the form to keep, which holds no value. Those that are
// in held, which the sandbox has already, pass even if their secret is gone.
// If the result is not kept, it must be given to Release.
func (s *Store) Grant(ctx context.Context, asked, held []api.SecretGrant) ([]api.SecretGrant, error) {
	var grants, stored []api.SecretGrant
	for _, grant := range asked {
		grant.Placeholder = placeholderOf(grant)
		if !slices.Contains(grants, grant) {
			grants = append(grants, grant)
		}
	}
	if err := s.checkGrants(grants, held); err != nil {
		return nil, err
	}
	for i := range grants {
		grant := &grants[i]
		if grant.Inline == nil {
			continue
		}
		spec := *grant.Inline
		grant.Inline, grant.InlineID = nil, inlinePrefix+strings.ToLower(rand.Text())
		stored = append(stored, *grant)
		if _, err := s.put(ctx, grant.InlineID, spec); err != nil {
			s.Release(stored, nil)
			return nil, fmt.Errorf("secret %s: %w", grant.Name, err)
		}
	}
	return grants, nil
}

func (s *Store) checkGrants(grants, held []api.SecretGrant) error {
	if len(grants) > maxListed {
		return api.Errorf(api.Invalid, "a sandbox can have at most %d secrets", maxListed)
	}
	for i, grant := range grants {
		if !slices.Contains(held, grant) {
			if err := s.checkGrant(grant); err != nil {
				return err
			}
		}
		for _, other := range grants[:i] {
			if err := checkPair(other, grant); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) checkGrant(grant api.SecretGrant) error {
	if err := cmp.Or(checkName(grant.Name), checkName(cmp.Or(grant.Variable, grant.Name))); err != nil {
		return err
	}
	if len(grant.Placeholder) > maxValueBytes || !validPlaceholder.MatchString(grant.Placeholder) {
		return api.Errorf(api.Invalid, "the placeholder of the secret %s must be 12 to %d letters, digits and the marks - _ . ~", grant.Name, maxValueBytes)
	}
	if grant.Inline != nil {
		return nil
	}
	e := s.find(keyOf(grant))
	if e == nil || grant.InlineID != "" && !isInline(grant.InlineID) {
		return notFound(grant.Name)
	}
	return e.usable(grant.Name, s.now())
}

func checkPair(a, b api.SecretGrant) error {
	if variable := a.Holder(); variable != "" && variable == b.Holder() {
		return api.Errorf(api.Invalid, "two secrets are given in the variable %s", variable).WithHint("Give one of them another, as in --secret NAME:VARIABLE.")
	}
	same := keyOf(a) == keyOf(b) && a.Inline == b.Inline
	overlap := strings.Contains(a.Placeholder, b.Placeholder) || strings.Contains(b.Placeholder, a.Placeholder)
	if overlap && (!same || a.Placeholder != b.Placeholder) {
		return api.Errorf(api.Invalid, "the placeholders of the secrets %s and %s cannot be told apart", a.Name, b.Name)
	}
	return nil
}

// Release deletes the inline secrets among grants that are not among inUse,
// the grants of everything that remains.
func (s *Store) Release(grants, inUse []api.SecretGrant) {
	for _, grant := range grants {
		id := grant.InlineID
		if !isInline(id) || slices.ContainsFunc(inUse, func(g api.SecretGrant) bool { return g.InlineID == id }) {
			continue
		}
		if err := s.delete(id); err != nil && !api.IsKind(err, api.NotFound) {
			slog.Warn("an unused secret stays until the next start", "name", grant.Name, "error", err)
		}
	}
}

// Sweep deletes the inline secrets that a crash left. Call it before the first Grant.
func (s *Store) Sweep(inUse []api.SecretGrant) {
	for _, e := range s.all() {
		s.Release([]api.SecretGrant{{Name: e.key, InlineID: e.key}}, inUse)
	}
}
